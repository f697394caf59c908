import { buffer } from 'node:stream/consumers';
import { expect, test } from 'vitest';
import { hugeConfig } from '../support/configs.ts';
import { call, open } from '../support/http.ts';
import { IGNITION_HEADERS, type ServerProcess } from '../support/server-process.ts';
import { newSite, poolAt } from '../support/site.ts';
import { startUpstream } from '../support/upstream.ts';

const status = async (url: string, ca?: string) => (await call(url, { ca })).status;

/** A download that stalls until the test reads it. */
async function beginDownload(server: ServerProcess) {
  await server.until('huge');
  const headers = { authorization: `Bearer ${await server.token('huge')}` };
  return open(`${server.urls.nodes}/ignition`, { ca: server.ca, headers });
}

test.each(['SIGTERM', 'SIGINT'] as const)(
  '%s turns readiness off, answers held requests and lets a download finish',
  async (signal) => {
    const upstream = await startUpstream(() => {});
    const site = newSite({ 'huge/a.ign': hugeConfig(), 'slow/pool.yaml': poolAt(upstream.url) });
    const server = await site.serve('--hold', '10m', '--shutdown-timeout', '10m');
    const download = await beginDownload(server);
    const held = server.fetch(await server.token('slow'), { headers: IGNITION_HEADERS });
    await expect.poll(() => server.metric('ign_server_held_requests')).toBe(1);
    expect(await status(`${server.urls.metrics}/readyz`)).toBe(200);

    void server.stop(signal);
    expect((await held).status).toBe(503);
    expect(await status(`${server.urls.metrics}/readyz`)).toBe(503);
    expect(await status(`${server.urls.metrics}/healthz`)).toBe(200);
    // A terminal and npm each send one for a single Ctrl-C.
    void server.stop(signal);

    expect((await buffer(download)).length).toBe(Number(download.headers['content-length']));
    expect(await server.child.exited).toBe(0);
    expect(server.logs('request')).toMatchObject([
      { pool: 'slow', reason: 'shutting-down' },
      { pool: 'huge', outcome: 'served' },
    ]);
  },
);

test('a download that outlasts --shutdown-timeout is cut, and the log says so', async () => {
  const server = await newSite({ 'huge/a.ign': hugeConfig() }).serve('--shutdown-timeout', '100ms');
  const download = await beginDownload(server);
  void server.stop('SIGTERM');
  expect(await server.child.exited).toBe(0);
  await expect(buffer(download)).rejects.toThrow();
  expect(server.logs('downloads cut at --shutdown-timeout')).toMatchObject([{ downloads: 1 }]);
});

test('nodes are still answered during --shutdown-delay', async () => {
  const server = await newSite().serve('--shutdown-delay', '10m');
  void server.stop('SIGTERM');
  await expect.poll(() => status(`${server.urls.nodes}/readyz`, server.ca)).toBe(503);
  expect((await server.fetch()).status).toBe(401);
  await server.stop('SIGKILL');
});
