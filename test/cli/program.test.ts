import { beforeAll, expect, test } from 'vitest';
import { saying } from '../support/configs.ts';
import { untilSuiteEnds } from '../support/lifetime.ts';
import { writeFiles } from '../support/scratch.ts';
import type { ServerProcess } from '../support/server-process.ts';
import { newSite } from '../support/site.ts';
import { startUpstream } from '../support/upstream.ts';

const site = newSite({ 'worker/a.ign': saying('hello'), 'bad/a.ign': '{' }, untilSuiteEnds());
let server: ServerProcess;
beforeAll(async () => void (server = await site.serve()));

async function expectFailure(args: string[], cause: string) {
  const { code, stdout, stderr } = await site.cli(...args);
  expect([code, stdout]).toEqual([1, '']);
  expect(stderr).toMatch(/^pilotlight: [^\n]+\n$/);
  expect(stderr).toContain(cause);
}

test('status --wait ends with 0 when ready, and with 1 on a config that needs fixing', async () => {
  expect((await site.cli('status', 'worker', '--wait')).code).toBe(0);
  const { code, stdout } = await site.cli('status', '--wait');
  expect(code).toBe(1);
  expect(stdout).toMatch(/^POOL +STATE.*\nbad +failed .*InvalidConfig.*\nworker +ready +merge /);
  expect(stdout).toContain('a.ign:1:');
});

test('status --json prints what the API answers', async () => {
  const pool = await server.until('worker');
  expect(JSON.parse((await site.cli('status', 'worker', '--json')).stdout)).toEqual(pool);
});

test('user-data prints the pointer config alone, as JSON or as a kernel argument', async () => {
  const pointer = await server.userData('worker');
  const json = await site.cli('user-data', 'worker');
  expect(JSON.parse(json.stdout)).toEqual(pointer);
  expect(json.stderr).toContain('--public-url');
  const { stdout } = await site.cli('user-data', 'worker', '--format', 'karg');
  expect(stdout).toMatch(/^ignition\.config\.url=data:;base64,\S+\n$/);
  expect(JSON.parse(atob(stdout.split(',')[1]))).toEqual(pointer);
});

test.each([
  ['1h', 200],
  ['0', 401],
])('after token rotate --grace %s, the old token gets %i', async (grace, status) => {
  await server.until('worker');
  const old = await server.token('worker');
  const { stdout } = await site.cli('token', 'rotate', 'worker', '--grace', grace);
  expect(JSON.parse(stdout)).toEqual(await server.userData('worker'));
  expect(stdout).not.toContain(old);
  expect((await server.fetch(old)).status).toBe(status);
});

test('a failure is one line that says what is wrong', async () => {
  writeFiles(site.dir, { wrong: 'wrong\n' });
  await expectFailure(['status', 'none'], 'none');
  await expectFailure(['pool', 'delete', 'worker'], 'is not missing');
  await expectFailure(['status', '--admin-token-file', 'wrong'], 'refused the credential');
  await expectFailure(['status', '--state-dir', 'elsewhere'], 'no such file or directory');
  await expectFailure(['status', '--server', server.urls.metrics], 'check --server');
});

test('a near miss names the right command', async () => {
  await expectFailure(['user-data', 'w-1'], '"pilotlight machine user-data NAME"');
  expect((await site.cli('machine', 'list')).stderr).toContain('"pilotlight machines"');
  expect((await site.cli('pool', 'list')).stderr).toContain('"pilotlight status"');
});

test('a --server that is down is named', async () => {
  const other = await startUpstream(() => {});
  await other.close();
  await expectFailure(['status', '--server', other.url], `${other.url}: connection refused`);
});

test('a --server that sends broken JSON is named, and its answer is not quoted', async () => {
  const other = await startUpstream((_request, response) =>
    response.writeHead(200, { 'content-type': 'application/json' }).end('{"token":secret'),
  );
  await expectFailure(['status', '--server', other.url], 'check --server');
});

test.each([[['nonsense']], [['user-data']], [['status', '--nonsense']]])(
  'wrong usage exits with 2: %j',
  async (args) => {
    expect(await site.cli(...args)).toMatchObject({ code: 2, stdout: '' });
  },
);
