import { expect, it } from 'vitest';
import { stringify } from 'yaml';
import { compose, ignition, machineConfig, withFiles } from '../../ignition/configs.ts';
import { runCli } from '../../support/cli.ts';
import { scratchDir, writeFiles } from '../../support/scratch.ts';

const withRole = (role: string) =>
  stringify(machineConfig(role, role, { config: withFiles({ path: `/${role}` }) }));
const ROLES = { 'p/w.yaml': withRole('worker'), 'p/m.yaml': withRole('master') };

function render(files: Record<string, string>, ...args: string[]) {
  return runCli(['render', ...args], { cwd: writeFiles(scratchDir(), files) });
}

it('prints exactly the payload of a folder, and warnings on standard error', async () => {
  const configs = { 'a.ign': JSON.stringify(ignition({ extra: 1 })), 'b.YAML': withRole('worker') };
  const files = {
    'p/a.ign': configs['a.ign'],
    'p/b.YAML': configs['b.YAML'],
    'p/README.md': '# p',
    'p/.c.ign': '{',
    'p/a.ign~': '{',
  };
  expect(await render(files, 'p')).toEqual({
    code: 0,
    stdout: Buffer.from(compose(configs).payload ?? []).toString(),
    stderr: 'p/a.ign:1:2: warning: extra: unknown key, ignored\n',
  });
});

it('takes roles from pool.yaml, unless --roles gives others', async () => {
  const files = { ...ROLES, 'p/pool.yaml': 'roles: [master]' };
  expect(JSON.parse((await render(files, 'p')).stdout)).toEqual(withFiles({ path: '/master' }));
  expect(JSON.parse((await render(files, 'p', '--roles', 'worker')).stdout)).toEqual(
    withFiles({ path: '/worker' }),
  );
});

it('prints no payload after an error', async () => {
  expect(await render(ROLES, 'p/w.yaml', 'p/m.yaml')).toEqual({
    code: 1,
    stdout: '',
    stderr: expect.stringContaining('master, worker'),
  });
});

it('lowers with --spec, or names what is in the way', async () => {
  const files = {
    'a.ign': JSON.stringify(ignition()),
    'b.ign': JSON.stringify(ignition({ kernelArguments: { shouldExist: ['a'] } })),
  };
  expect(JSON.parse((await render(files, 'a.ign', '--spec', '3.1')).stdout)).toEqual(
    ignition({}, '3.1.0'),
  );
  expect(await render(files, 'b.ign', '--spec', '3.2.0')).toEqual({
    code: 1,
    stdout: '',
    stderr: expect.stringMatching(/^error: kernelArguments: needs spec 3\.3\.0/),
  });
});

it('escapes control characters without changing what the payload says', async () => {
  const config = ignition({ passwd: { users: [{ name: 'a', gecos: '\u001b\u009b\u202e' }] } });
  const { stdout } = await render({ 'a.ign': JSON.stringify(config) }, 'a.ign');
  expect(stdout).toMatch(/^[ -~]+$/);
  expect(JSON.parse(stdout)).toEqual(config);
});

it('says that a url pool has nothing to print', async () => {
  expect(await render({ 'p/pool.yaml': 'url: https://mcs.example.test/config' }, 'p')).toEqual({
    code: 1,
    stdout: '',
    stderr: expect.stringContaining('url renderer'),
  });
});

it.each([[['p', '--spec', '2.2.0']], [['p', 'p/w.yaml']]])(
  'takes %j for wrong usage',
  async (args) => {
    expect(await render(ROLES, ...args)).toMatchObject({ code: 2, stdout: '' });
  },
);
