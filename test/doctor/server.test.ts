import { execFile } from 'node:child_process';
import { beforeAll, describe, expect, test } from 'vitest';
import { asKernelArgument } from '../../src/ignition/user-data.ts';
import { cleanEnv, pilotlight } from '../support/cli.ts';
import { configWith, saying } from '../support/configs.ts';
import { untilSuiteEnds } from '../support/lifetime.ts';
import { writeFiles } from '../support/scratch.ts';
import type { ServerProcess } from '../support/server-process.ts';
import { newSite, poolAt } from '../support/site.ts';
import { startUpstream } from '../support/upstream.ts';
import { lastLine, lines, pointerTo, SECRET } from './harness.ts';

const WITH_KERNEL_ARGUMENT = configWith({}, '3.5.0', {
  kernelArguments: { shouldExist: ['quiet'] },
});
const whenDone = untilSuiteEnds();
const site = newSite({}, whenDone);
let server: ServerProcess;

beforeAll(async () => {
  site.write({
    'worker/a.ign': saying(SECRET),
    'kargs/a.ign': WITH_KERNEL_ARGUMENT,
    'changing/a.ign': saying('a'),
    'bad/a.ign': '{',
    'slow/pool.yaml': poolAt((await startUpstream(() => {}, { whenDone })).url),
  });
  server = await site.serve();
  await Promise.all([server.until('worker'), server.until('kargs'), server.until('bad', 'failed')]);
});

const createToken = async (body: object = {}, pool = 'worker') =>
  (await server.api(`POST /pools/${pool}/tokens`, body)).json;

describe('the command', () => {
  test('prints one line a step, with no token or payload, and leaves no node behind', async () => {
    const { token, userData } = await createToken();
    writeFiles(site.dir, { 'node.ign': JSON.stringify(userData) });
    const { code, stdout, stderr } = await site.cli('doctor', 'node.ign');
    expect([code, stderr]).toEqual([0, '']);
    expect(stdout).toMatch(
      /^ok +parse .*\nwarn +DNS .*\nok +TCP .*\nok +TLS .*\nok +token .*\nok +payload .*\nok +spec .*\n\nNo break found from here\.\n$/,
    );
    for (const secret of [token, SECRET, btoa(SECRET)]) expect(stdout).not.toContain(secret);
    await expect.poll(() => server.logs('request')).toHaveLength(2);
    expect((await server.api('GET /nodes')).json.nodes).toEqual([]);
  });

  test('reads a kernel argument from stdin, stops at the failure and exits with 1', async () => {
    const karg = asKernelArgument(pointerTo(server.urls.nodes, { ca: server.ca }));
    const [node, ...args] = pilotlight('doctor', '-');
    const result = await new Promise((resolve) => {
      const child = execFile(node, args, { env: cleanEnv() }, (_error, stdout) =>
        resolve(`${child.exitCode} ${stdout}`),
      );
      child.stdin?.end(karg);
    });
    expect(result).toMatch(
      /^1 ok [^]*\nFAIL +token +token-unknown \(401.*\n\nFix: .*new user data\.\n$/,
    );
  });

  test('does not repeat user data that is given in place of a file', async () => {
    const pointer = pointerTo(server.urls.nodes);
    expect(await site.cli('doctor', JSON.stringify(pointer))).toEqual({
      code: 1,
      stdout: '',
      stderr: 'pilotlight: cannot read the user data file: no such file or directory\n',
    });
    expect((await site.cli('doctor', asKernelArgument(pointer))).stdout).toContain('holds no CA');
    expect((await server.api('GET /nodes')).json.nodes).toEqual([]);
  });
});

test("HyperShift's pointer passes", async () => {
  const secret = btoa(await server.token('worker'));
  const httpHeaders = [
    { name: 'Authorization', value: `Bearer ${secret}` },
    { name: 'NodePool', value: 'clusters/worker' },
    { name: 'TargetConfigVersionHash', value: '1a2b3c4d' },
  ];
  const ignition = {
    version: '3.2.0',
    config: {
      merge: [{ source: `${server.urls.nodes}/ignition`, httpHeaders, verification: {} }],
      replace: { verification: {} },
    },
    security: {
      tls: {
        certificateAuthorities: [{ source: `data:text/plain;base64,${btoa(server.ca ?? '')}` }],
      },
    },
    proxy: {},
  };
  const found = await lines({ ignition, passwd: {}, storage: {} }, { secret });
  expect([found[0], found.at(-1)].join('\n')).toMatch(/^ok parse.*\nok spec/);
});

test('token fails with the reason that the server gives', async () => {
  const [revoked, spent, expired] = [
    await createToken(),
    await createToken({ maxUses: 1 }),
    await createToken({ ttlSeconds: 1 }),
  ];
  await server.api(`DELETE /pools/worker/tokens/${revoked.id}`);
  await server.fetch(spent.token);
  await expect.poll(async () => (await server.fetch(expired.token)).status).toBe(401);
  const tokens = {
    'token-revoked': revoked,
    'token-spent': spent,
    'token-expired': expired,
  };
  for (const [reason, { userData, token }] of Object.entries(tokens)) {
    expect(await lastLine(userData, { secret: token })).toContain(`FAIL token: ${reason} (`);
  }

  const bare = await server.userData('worker');
  bare.ignition.config.merge[0].httpHeaders[0].value = SECRET;
  expect(await lastLine(bare)).toMatch(/^FAIL token: bad-header .*must be "Bearer"/);
});

test('token fails if it has one use, and kernel arguments would need two', async () => {
  const { userData, token } = await createToken({ maxUses: 1 }, 'changing');
  site.write({ 'changing/a.ign': WITH_KERNEL_ARGUMENT });
  await expect
    .poll(() => lastLine(userData, { secret: token }))
    .toContain('FAIL token: second-fetch-needed');
});

test.each([
  ['slow', 'warming'],
  ['bad', 'render-failed'],
])('payload fails while pool %s is %s, and no node counts as waiting', async (pool, reason) => {
  const [token, payload] = (await lines(await server.userData(pool))).slice(-2);
  expect(token).toMatch(/^ok token/);
  expect(payload).toContain(`FAIL payload: ${reason} (503, a node keeps trying)`);
  expect((await server.pool(pool)).nodesWaiting).toBe(0);
});

test('payload fails unless compression and the path agree', async () => {
  const pointer = (await server.api('GET /pools/worker/user-data?compress=true')).json;
  const [reference] = pointer.ignition.config.merge;
  expect(await lastLine(pointer)).toMatch(/^ok spec/);
  reference.compression = undefined;
  expect(await lastLine(pointer)).toMatch(/^FAIL payload: it comes as gzip/);
  Object.assign(reference, { compression: 'gzip', source: `${server.urls.nodes}/ignition` });
  expect(await lastLine(pointer)).toMatch(/^FAIL payload: .*comes plain/);
});

test('spec fails for a node that is too old, and names the spec that would do', async () => {
  const pointer = await server.userData('kargs');
  expect(await lastLine(pointer, { spec: '3.2.0' })).toMatch(
    /^FAIL spec: the payload needs spec 3\.3\.0/,
  );
  expect(await lastLine(pointer, { spec: '3.3.0' })).toMatch(/^ok spec/);
});

describe('a single-use token is not spent', () => {
  async function expectUnspent(token: string, pointer: object, line: RegExp) {
    expect((await lines(pointer, { secret: token })).at(-2)).toMatch(line);
    expect([(await server.fetch(token)).status, (await server.fetch(token)).status]).toEqual([
      200, 401,
    ]);
  }

  test('by the doctor', async () => {
    const { token, userData } = await createToken({ maxUses: 1 });
    await expectUnspent(token, userData, /^skip payload: ready/);
  });

  test.each([
    ['drops our headers', { keepsHeaders: false, method: undefined }, /^skip payload: not fetched/],
    ['turns HEAD into GET', { keepsHeaders: true, method: 'GET' }, /^skip payload: ready/],
  ])('behind a proxy that %s', async (_fault, { keepsHeaders, method }, line) => {
    const { token } = await createToken({ maxUses: 1 });
    const proxy = await startUpstream(async (request, response) => {
      const headers = { 'user-agent': `${request.headers['user-agent']}` };
      const answer = await server.fetch(token, { method: method ?? request.method, headers });
      // Or else the doctor's name would be a way to fetch for free.
      if (answer.text.includes('storage')) response.destroy();
      else response.writeHead(answer.status, keepsHeaders ? answer.headers : {}).end();
    });
    await expectUnspent(token, pointerTo(proxy.url, { token }), line);
  });
});
