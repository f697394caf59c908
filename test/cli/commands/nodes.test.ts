import { expect, onTestFinished, test } from 'vitest';
import { configWith, saying } from '../../support/configs.ts';
import { call } from '../../support/http.ts';
import { bootNode, startNode } from '../../support/ignition.ts';
import { findPrograms } from '../../support/programs.ts';
import { IGNITION_HEADERS, type ServerProcess } from '../../support/server-process.ts';
import { newSite, poolAt } from '../../support/site.ts';
import { startUpstream } from '../../support/upstream.ts';
import { openWire } from '../../support/wire.ts';
import { newChain } from '../../tls/pki.ts';

const ignition = await findPrograms('ignition');
const nodesOf = async (server: ServerProcess, query = '') =>
  (await server.api(`GET /nodes${query}`)).json.nodes;

test.skipIf(!ignition)(
  'one call tells a revoked token, a failed render and a wrong CA apart',
  async () => {
    const site = newSite({ 'good/a.ign': saying('a'), 'bad/a.ign': '{' });
    const server = await site.serve('--hold', '100ms');
    await Promise.all([server.until('good'), server.until('bad', 'failed')]);
    expect((await site.cli('nodes')).stdout).toContain('No node has reached');

    const revoked = (await server.api('POST /pools/good/tokens')).json;
    await server.api(`DELETE /pools/good/tokens/${revoked.id}`);
    const distrustful = await server.userData('good');
    distrustful.ignition.security.tls.certificateAuthorities[0].source = `data:;base64,${btoa((await newChain()).ca)}`;
    for (const node of [startNode(await server.userData('bad')), startNode(distrustful)]) {
      onTestFinished(async () => void (await node.stop()));
    }
    expect((await bootNode(revoked.userData)).code).toBe(1);
    await expect.poll(() => nodesOf(server)).toHaveLength(3);

    const { stdout } = await site.cli('nodes');
    expect(stdout).toMatch(
      new RegExp(
        `^127.0.0.1 +good +${revoked.id} +Ignition [\\d.]+ +refused +token-revoked +1 `,
        'm',
      ),
    );
    expect(stdout).toMatch(/^127.0.0.1 +bad +\w{12} +Ignition [\d.]+ +waiting +render-failed /m);
    expect(stdout).toMatch(/^127.0.0.1 +- +- +- +refused +tls-certificate-rejected /m);
    expect(stdout).toMatch(/^render-failed: .*\n {2}bad: .*a\.ign:1:/m);
    expect(stdout).not.toContain(revoked.token);

    const filtered = await site.cli('nodes', '--pool', 'good', '--outcome', 'refused', '--json');
    expect(JSON.parse(filtered.stdout)).toMatchObject({
      nodes: [{ tokenId: revoked.id }],
      total: 1,
    });
    expect(await nodesOf(server, '?outcome=waiting')).toMatchObject([{ pool: 'bad' }]);
    expect((await server.api('GET /nodes?limit=1')).json).toMatchObject({ nodes: [{}], total: 3 });
    const { groups } = (await server.api('GET /nodes?limit=1&pool=bad')).json;
    expect(groups).toEqual([
      { trouble: 'waiting', reason: 'render-failed', count: 1, recent: 1, machines: 0 },
    ]);

    const status = (await site.cli('status')).stdout;
    expect(status).toMatch(/^bad +failed .* 1 +InvalidConfig +in \d/m);
    expect(status).toMatch(/\nWhat to do:\n {2}InvalidConfig: Fix /);
    expect(await server.metric('ign_server_nodes_waiting', { pool: 'bad' })).toBe(1);
    expect(await server.metric('ign_server_longest_wait_seconds', { pool: 'bad' })).toBeGreaterThan(
      0,
    );
    const rejected = { reason: 'tls-certificate-rejected' };
    expect(
      await server.metric('ign_server_tls_handshake_failures_total', rejected),
    ).toBeGreaterThan(0);
  },
);

test('a held request shows at once, and counts once when it ends', async () => {
  const upstream = await startUpstream(() => {});
  const site = newSite({ 'a/pool.yaml': poolAt(upstream.url) });
  const server = await site.serve('--hold', '10m');
  const held = server.fetch(await server.token('a'), { headers: IGNITION_HEADERS });
  await expect.poll(() => nodesOf(server)).toMatchObject([{ reason: 'warming', attempts: 0 }]);
  expect((await server.pool('a')).nodesWaiting).toBe(1);

  site.write({
    'a/pool.yaml': poolAt(
      (await startUpstream((_request, response) => response.end(saying('a')))).url,
    ),
  });
  expect((await held).status).toBe(200);
  await expect.poll(() => nodesOf(server)).toMatchObject([{ outcome: 'served', attempts: 1 }]);
  expect((await server.pool('a')).nodesWaiting).toBe(0);
  const { buckets } = (await server.api('GET /traffic')).json;
  expect(buckets.filter((one: { served: number }) => one.served)).toMatchObject([
    { served: 1, waiting: 0 },
  ]);
});

test('a port check leaves no entry, and plain HTTP on the TLS port does', async () => {
  const server = await newSite().serve();
  const plain = server.urls.nodes.replace('https:', 'http:');
  const check = await openWire(plain);
  check.socket.end();
  await check.closed;
  await expect(call(plain)).rejects.toThrow();
  await expect
    .poll(() => nodesOf(server))
    .toMatchObject([{ address: '127.0.0.1', reason: 'tls-failed', attempts: 1 }]);
});

test('status points to nodes when they wait on a pool that is ready', async () => {
  const site = newSite({
    'a/a.ign': configWith({}, '3.3.0', { kernelArguments: { shouldExist: ['quiet'] } }),
  });
  const server = await site.serve();
  await server.until('a');
  const accept = 'application/vnd.coreos.ignition+json;version=3.2.0';
  await server.fetch(await server.token('a'), { headers: { accept } });
  expect((await site.cli('status')).stdout).toMatch(/What to do:\n {2}waiting: .*pilotlight nodes/);
  expect((await site.cli('nodes')).stdout).toMatch(/^spec-too-old: .*\n {2}a: .*kernelArguments/m);
});

test('text from clients and configs is cut short, and cannot steer the terminal', async () => {
  const hostile = '\u001b[2J\u009b31m\u202e\r\n';
  const site = newSite({
    'a/a.ign': JSON.stringify({ ignition: { version: '3.2.0' }, [hostile]: 1 }),
    [`b/${hostile}.ign`]: '{',
  });
  const server = await site.serve();
  await Promise.all([server.until('a'), server.until('b', 'failed')]);
  const headers = { 'user-agent': `\u009b31m\t\u0085${'x'.repeat(10_000)}` };
  await server.fetch(await server.token('b'), { headers });
  await expect.poll(async () => (await nodesOf(server))[0]?.userAgent).toHaveLength(120);

  for (const args of [['nodes'], ['nodes', '--json'], ['status', '--wait'], ['status', '--json']]) {
    const { stdout, stderr } = await site.cli(...args);
    expect(stdout).toContain('\\u009b31m');
    expect(stdout + stderr).not.toMatch(/(?!\n)[\p{Cc}\p{Bidi_Control}]/u);
  }
});
