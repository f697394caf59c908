import { execFileSync, spawnSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { expect, it } from 'vitest';
import { CHART, helmAlone, valuesFlag } from '../../chart/helm.ts';
import { ignition, withFiles } from '../../ignition/configs.ts';
import { embedding } from '../../pools/repository.ts';
import { cleanEnv, pilotlight, runCli } from '../../support/cli.ts';
import { scratchDir, writeFiles } from '../../support/scratch.ts';
import { ANNOTATIONS, packed } from '../../support/token-secret.ts';

const GOOD = JSON.stringify(ignition());
const WARNED = JSON.stringify(ignition({ extra: 1 }));
const BAD = JSON.stringify(withFiles({ path: 'a' }));

function validate(files: Record<string, string>, ...args: string[]) {
  return runCli(['validate', ...args], { cwd: writeFiles(scratchDir(), files) });
}

it('exits 0 when there are only warnings', async () => {
  expect(await validate({ 'a.ign': WARNED }, 'a.ign')).toEqual({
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

it('fails on a warning with --strict, but not on a pool that only a server renders', async () => {
  const files = { 'a.ign': WARNED, 'remote/pool.yaml': 'url: https://mcs.example.test' };
  const { code, stdout } = await validate(files, '--strict', '--json', 'a.ign');
  expect([code, JSON.parse(stdout).valid]).toEqual([1, false]);
  expect((await validate(files, '--strict', 'remote')).code).toBe(0);
});

it('checks every pool of a pools folder, and lists a shared finding once', async () => {
  const files = {
    'pools/README.md': '',
    'pools/.git/a.json': '{',
    'pools/a/pool.yaml': 'include: [../../shared]',
    'pools/b/pool.yaml': 'include: [../../shared]',
    'pools/c/a.ign': BAD,
    'shared/a.ign': WARNED,
  };
  const stdout = [
    'shared/a.ign:1:2: warning: extra: unknown key, ignored',
    'pools/c/a.ign:1:30: error: storage.files[0].path: must start with /',
    'Not valid: 1 error, 1 warning\n',
  ].join('\n');
  expect(await validate(files, 'pools')).toEqual({ code: 1, stdout, stderr: '' });
  const withStray = { ...files, 'pools/renovate.json': '{}' };
  expect(await validate(withStray, '--pools', 'pools')).toMatchObject({ stdout });
});

it('does not take one of several pools for a pools folder', async () => {
  expect((await validate({ 'a/a.ign': GOOD, 'b/sub/a.ign': GOOD }, 'a', 'b')).code).toBe(1);
});

it("finds a single Butane file's local files beside it, or in --files-dir", async () => {
  const files = { 'a/a.bu': embedding('x.json'), 'a/x.json': '{', 'b/other': '' };
  expect((await validate(files, '--strict', 'a/a.bu', './a/x.json')).code).toBe(0);
  expect((await validate(files, 'a/a.bu', '--files-dir', 'b')).stdout).toContain('does not exist');
});

it('passes the example pools with --strict', async () => {
  const pools = fileURLToPath(new URL('../../../examples/pools', import.meta.url));
  expect((await validate({}, '--strict', pools)).stdout).toBe('Valid: 0 errors, 0 warnings\n');
});

it('checks each pool Secret by itself, and points into the manifest', async () => {
  const secret = (name: string, body: string) =>
    `kind: Secret\nmetadata:\n  name: ${name}\n  annotations: { ${ANNOTATIONS.marker}: "true" }\n${body}`;
  const manifests = [
    secret('typed', `stringData:\n  config: |\n    # a comment\n    ${BAD}`),
    secret('packed', `data:\n  config: ${btoa(packed(BAD))}`),
    secret('extra', `stringData:\n  config: '${GOOD}'\n  more: '${GOOD}'`),
    secret('plain', `data:\n  config: '${GOOD}'`),
    secret('empty', 'data: {}'),
    'kind: Deployment',
    secret('labelled', 'data: {}').replace('annotations', 'labels'),
    secret('nested', `stringData:\n  config: ${GOOD}`),
    secret('sops', 'data:\n  config: ENC[AES256_GCM,data:YQ==]\nsops: { version: 3.9.0 }'),
  ];
  const { stdout } = await validate({ 'a.yaml': manifests.join('\n---\n') }, 'a.yaml');
  expect(stdout.trimEnd().split('\n')).toEqual([
    'a.yaml:8:34: error: Secret typed > storage.files[0].path: must start with /',
    expect.stringMatching(/^a.yaml:15:11: error: Secret packed > .* \(line 1 of config\)$/),
    expect.stringMatching(/^a.yaml:23:9: warning: Secret extra: is left out/),
    expect.stringMatching(/^a.yaml:30:11: error: Secret plain > data.config: is not base64/),
    expect.stringMatching(/^a.yaml:32:1: error: Secret empty: the Secret has no `config`/),
    expect.stringMatching(/error: Secret labelled > metadata.labels: .* must be an annotation$/),
    expect.stringMatching(/error: Secret nested > stringData.config: must be text/),
    expect.stringMatching(/warning: Secret sops: is encrypted/),
    'Not valid: 6 errors, 2 warnings',
  ]);
});

it('checks what helm template prints, on standard input', async () => {
  const check = async (config: string) => {
    const values = valuesFlag({ pools: { good: { config: GOOD }, other: { config } } });
    const input = await helmAlone('template', 'pilotlight', CHART, values);
    const [node, ...args] = pilotlight('validate', '--strict', '-');
    return spawnSync(node, args, { input, env: cleanEnv(), encoding: 'utf8' });
  };
  const valid = await check('variant: fcos\nversion: 1.6.0');
  expect(valid).toMatchObject({ status: 0, stdout: 'Valid: 0 errors, 0 warnings\n' });
  const stdout = expect.stringMatching(/^stdin:\d+:\d+: error: Secret other > storage/);
  expect(await check(BAD)).toMatchObject({ status: 1, stdout });
});
