import { expect, test } from 'vitest';
import { runCli } from '../../support/cli.ts';
import { saying } from '../../support/configs.ts';
import { templateOf } from '../../support/machines.ts';
import { scratchDir, writeFiles } from '../../support/scratch.ts';

const REPOSITORY = {
  'pools/machines.csv': 'name,pool,ip\nw-1,worker,1\nw-2,worker,2\nd-1,db,3\n',
  'pools/worker/pool.yaml': 'include: [../../shared]',
  'pools/worker/own.bu.tpl': templateOf('{{.ip}}'),
  'pools/db/a.ign': saying('db'),
  'pools/far/pool.yaml': 'url: https://a.example/config',
  'shared/a.ign': saying('one\n'),
};

function checkouts(edits: Record<string, string>) {
  const cwd = scratchDir();
  writeFiles(`${cwd}/old`, REPOSITORY);
  writeFiles(`${cwd}/new`, { ...REPOSITORY, ...edits });
  return (...args: string[]) => runCli(['diff', '--local', ...args], { cwd });
}

test('compares two pools, with what they include and their machines', async () => {
  const diff = checkouts({ 'shared/a.ign': saying('two\n') });
  const { code, stdout } = await diff('old/pools/worker', 'new/pools/worker');
  expect(stdout).toContain('changed file /etc/word');
  expect(stdout).toContain('-one\n+two\n');
  expect(stdout).toContain('Machines affected, 2 of 2: w-1, w-2');
  expect(code).toBe(0);
  const same = await diff('old/pools/db', 'new/pools/db', '--exit-code');
  expect(same).toMatchObject({ code: 0, stdout: 'No changes.\n' });
});

test("says that a machine cannot be served if its template does not fit the pool's check-in", async () => {
  const diff = checkouts({
    'pools/worker/pool.yaml': 'include: [../../shared]\ncheckIn: true',
    'pools/worker/own.bu.tpl': templateOf('a').replace('/etc/own', '/etc/pilotlight'),
  });
  const { stdout } = await diff('old/pools/worker', 'new/pools/worker');
  expect(stdout).toMatch(/On w-1, w-2:\ncannot be served: /);
});

test('compares folders of pools, with their inventories and settings', async () => {
  const diff = checkouts({
    'pools/machines.csv': REPOSITORY['pools/machines.csv'].replace('worker,2', 'worker,9'),
    'pools/far/pool.yaml': 'url: https://b.example/config',
    'pools/web/a.ign': saying('web'),
  });
  const flags = ['--json', '--exit-code', '--show-secrets'];
  const { code, stdout, stderr } = await diff('old/pools', 'new/pools', ...flags);
  expect(JSON.parse(stdout).pools).toMatchObject([
    { name: 'db', action: 'unchanged' },
    { name: 'far', changes: [{ fields: [{ path: 'url', to: 'https://b.example/config' }] }] },
    { name: 'web', action: 'added' },
    { name: 'worker', affected: ['w-2'], changes: [{ fields: [{ path: 'ip', to: '9' }] }] },
  ]);
  expect(stderr).toContain('only a server can render it');
  expect(code).toBe(1);
});

test('an invalid config or a wrong path is an error, and no diff', async () => {
  const diff = checkouts({ 'pools/db/a.ign': '{' });
  for (const [args, error] of [
    [['old/pools', 'new/pools', '--exit-code'], 'new/pools/db/a.ign:1'],
    [['old/pools', 'new/pools/db'], 'name two pools'],
    [['old/pool', 'new/pools'], 'old/pool: '],
  ] as const) {
    expect(await diff(...args)).toEqual({
      code: 2,
      stdout: '',
      stderr: expect.stringContaining(error),
    });
  }
});
