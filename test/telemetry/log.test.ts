import { expect, test } from 'vitest';
import { saying } from '../support/configs.ts';
import { call } from '../support/http.ts';
import { newSite, poolAt } from '../support/site.ts';
import { startUpstream } from '../support/upstream.ts';

test('each request is one line, with address, pool, token id and reason', async () => {
  const server = await newSite({ 'worker/a.ign': saying('hello') }).serve();
  await server.until('worker');
  const [{ id }] = (await server.api('GET /pools/worker/tokens')).json.tokens;
  await server.fetch(await server.token('worker'));
  await server.fetch('unknown', { headers: { 'x-forwarded-for': '192.0.2.1' } });
  await server.stop();
  const address = '127.0.0.1';
  expect(server.logs('request')).toMatchObject([
    { level: 'info', address, pool: 'worker', tokenId: id, outcome: 'served', status: 200 },
    { level: 'info', address, outcome: 'refused', reason: 'token-unknown', status: 401 },
  ]);
  expect(server.logs()).toHaveLength(server.child.output.trimEnd().split('\n').length);
});

test('a repeating failure is one line for each attempt, with no stack trace', async () => {
  const upstream = await startUpstream((_request, response) => response.writeHead(500).end());
  const server = await newSite({ 'a/pool.yaml': poolAt(upstream.url) }).serve();
  await expect.poll(() => server.logs('render failed').length).toBeGreaterThan(1);
  await server.stop();
  const lines = server.logs('render failed');
  expect(lines.length).toBeLessThanOrEqual(upstream.requests.length);
  expect(lines[1]).toMatchObject({ pools: ['a'], code: 'Unreachable', stage: 'fetch' });
  expect(server.child.output).not.toMatch(/\.js:\d+/);
});

test('no token or payload text reaches a log, a metric or an error', async () => {
  const marker = 'PLANTED';
  const withSource = (source: string) =>
    `{"ignition":{"version":"3.2.0"},"storage":{"files":[{"path":"/a","contents":{"source":"${source}"}}]}}`;
  const upstream = await startUpstream((_request, response) => response.end(`{"a":${marker}}`));
  const site = newSite({
    'good/a.ign': withSource(`data:,${marker}`),
    'invalid/a.ign': withSource(`data:,${marker} %`),
    'json/a.ign': `{"a": ${marker}}`,
    'yaml/a.yaml': `a: [${marker}\n: "`,
    'remote/pool.yaml': `url: ${upstream.url.replace('//', `//me:${marker}@`)}/?key=${marker}`,
  });
  const server = await site.serve('--log-level', 'debug');
  await server.until('good');
  for (const pool of ['invalid', 'json', 'yaml', 'remote']) await server.until(pool, 'failed');
  const token = await server.token('good');
  expect((await server.fetch(token)).text).toContain(marker);

  const answers = await Promise.all([
    server.fetch(marker),
    server.fetch(await server.token('remote')),
    ...['/ignition?t=', '/ignition/', '/ignition/%zz', '/'].map((start) =>
      server.fetch(undefined, { path: start + token }),
    ),
    server.api('GET /pools'),
    server.api('GET /pools', undefined, marker),
    server.api('GET /pools/good/tokens'),
    call(`${server.urls.admin}/api/v1/pools/good/tokens/rotate`, {
      method: 'POST',
      headers: { authorization: `Bearer ${server.adminToken}` },
      body: `{${marker}`,
    }),
  ]);
  const metrics = await server.metrics();
  await server.stop();
  const everything = [server.child.output, metrics, ...answers.map(({ text }) => text)].join('\n');
  for (const secret of [marker, token, server.adminToken]) expect(everything).not.toContain(secret);
});
