import { execFileSync } from 'node:child_process';
import { expect, it } from 'vitest';
import { ignition, withFiles } from '../../ignition/configs.ts';
import { cleanEnv, pilotlight, runCli } from '../../support/cli.ts';
import { scratchDir, writeFiles } from '../../support/scratch.ts';

const GOOD = JSON.stringify(ignition());
const BAD = JSON.stringify(withFiles({ path: 'a' }));

function validate(files: Record<string, string>, ...args: string[]) {
  return runCli(['validate', ...args], { cwd: writeFiles(scratchDir(), files) });
}

it('exits 0 when there are only warnings', async () => {
  expect(await validate({ 'a.ign': JSON.stringify(ignition({ extra: 1 })) }, 'a.ign')).toEqual({
    code: 0,
    stdout: 'a.ign:1:2: warning: extra: unknown key, ignored\nValid: 0 errors, 1 warning\n',
    stderr: '',
  });
});

it('checks each folder as a pool of its own, and goes on after an error', async () => {
  const files = {
    'bad/a.ign': BAD,
    'good/a.ign': GOOD,
    'empty/README': '',
    'odd/pool.yaml': 'role: a',
  };
  const { code, stdout } = await validate(files, 'bad', 'good', 'empty', 'odd', 'absent.ign');
  expect(code).toBe(1);
  expect(stdout.trimEnd().split('\n')).toEqual([
    'bad/a.ign:1:30: error: storage.files[0].path: must start with /',
    expect.stringMatching(/^empty: error: there is no Ignition config/),
    expect.stringMatching(/^odd: error: pool\.yaml/),
    expect.stringMatching(/^absent\.ign: error: no such file/),
    'Not valid: 4 errors, 0 warnings',
  ]);
});

it('prints JSON with --json', async () => {
  const { code, stdout } = await validate({ 'a.ign': BAD }, 'a.ign', '--json');
  expect(code).toBe(1);
  expect(JSON.parse(stdout)).toEqual({
    valid: false,
    findings: [
      {
        severity: 'error',
        code: 'path-not-absolute',
        message: 'must start with /',
        file: 'a.ign',
        line: 1,
        column: 30,
        path: 'storage.files[0].path',
      },
    ],
  });
});

it('reads standard input for -', () => {
  const [node, ...args] = pilotlight('validate', '-');
  expect(execFileSync(node, args, { input: GOOD, env: cleanEnv() }).toString()).toMatch(/^Valid/);
});

it('stops reading a file that has no end', async () => {
  expect((await validate({}, '/dev/zero')).stdout).toContain('over the limit of 32 MiB');
});

it.each([[[]], [['--json']]])(
  'prints no control character of a file name with %j',
  async (flags) => {
    const { stdout } = await validate({ 'p/a\u001b\u009b.ign': BAD }, 'p', ...flags);
    expect(stdout).toContain('a\\u001b\\u009b.ign');
  },
);
