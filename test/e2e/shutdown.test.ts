import { get } from 'node:https';
import { buffer } from 'node:stream/consumers';
import { expect, onTestFinished, test } from 'vitest';
import { hugeConfig, saying } from '../support/configs.ts';
import { call, open } from '../support/http.ts';
import { freePort } from '../support/ports.ts';
import { IGNITION_HEADERS, ServerProcess } from '../support/server-process.ts';
import { newSite, poolAt } from '../support/site.ts';
import { startUpstream } from '../support/upstream.ts';

const status = async (url: string, ca?: string) => (await call(url, { ca })).status;

/** A download that stalls until the test reads it. */
async function beginDownload(server: ServerProcess) {
  await server.until('huge');
  const headers = { authorization: `Bearer ${await server.token('huge')}` };
  return open(`${server.urls.nodes}/ignition`, { ca: server.ca, headers });
}

test.each(['SIGTERM', 'SIGINT', 'SIGHUP'] as const)(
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

/** Makes Node.js run `code` in the server's process before the server starts. */
const preload = (code: string) => `--import=data:text/javascript,${encodeURIComponent(code)}`;

test.each([
  ['an uncaught error', 'throw new Error("planted")'],
  ['a failure of background work', 'Promise.reject(new Error("planted"))'],
])('%s lets a download finish, and exits with 1', async (_, fault) => {
  const site = newSite({ 'huge/a.ign': hugeConfig() });
  site.env.NODE_OPTIONS = preload(`process.on('SIGUSR2', () => { ${fault} })`);
  const server = await site.serve('--shutdown-timeout', '10m');
  const download = await beginDownload(server);
  void server.stop('SIGUSR2');
  await expect.poll(() => server.child.output).toContain('planted');
  expect((await buffer(download)).length).toBe(Number(download.headers['content-length']));
  expect(await server.child.exited).toBe(1);
  expect(server.logs('unexpected error')).toMatchObject([{ cause: 'planted' }]);
});

test('a use whose node left during a slow write is given back before the exit', async () => {
  const site = newSite({ 'worker/a.ign': saying('a') });
  // The second write of the token, which spends its use, ends only well after SIGTERM.
  site.env.NODE_OPTIONS = preload(`
    import fs from 'node:fs/promises';
    import { syncBuiltinESMExports } from 'node:module';
    const { rename } = fs;
    let writes = 0;
    fs.rename = async (from, to) => {
      await rename(from, to);
      if (!to.includes('node-tokens') || ++writes !== 2) return;
      console.error('write stalled');
      await new Promise((resolve) => process.on('SIGTERM', () => setTimeout(resolve, 500)));
    };
    syncBuiltinESMExports();`);
  const server = await site.serve();
  await server.until('worker');
  const { token } = (await server.api('POST /pools/worker/tokens', { maxUses: 1 })).json;
  const headers = { authorization: `Bearer ${token}` };
  const request = get(`${server.urls.nodes}/ignition`, { ca: server.ca, headers });
  request.on('error', () => {});
  await expect.poll(() => server.child.output).toContain('write stalled');
  request.destroy();
  await server.stop();

  delete site.env.NODE_OPTIONS;
  expect((await (await site.serve()).fetch(token)).status).toBe(200);
});

test('a taken admin port lets a download finish, and exits with 1', async () => {
  const site = newSite({ 'huge/a.ign': hugeConfig() });
  const first = await site.serve();
  await first.until('huge');
  const headers = { authorization: `Bearer ${await first.token('huge')}` };
  await first.stop();

  const taken = new URL((await startUpstream(() => {})).url);
  const port = await freePort();
  // The moment between the two listeners is stretched until the test sends SIGUSR2.
  const NODE_OPTIONS = preload(`
    import { Server } from 'node:net';
    const { listen } = Server.prototype;
    const resumed = new Promise((resolve) => process.on('SIGUSR2', resolve));
    Server.prototype.listen = function (...args) {
      if (args[0].port !== ${taken.port}) return listen.apply(this, args);
      resumed.then(() => listen.apply(this, args));
      return this;
    };`);
  const args = ['--pools', 'pools', '--addr', `127.0.0.1:${port}`, '--admin-addr', taken.host];
  const server = new ServerProcess(args, { cwd: site.dir, env: { NODE_OPTIONS } });
  onTestFinished(() => server.child.kill());
  const health = () => status(`https://127.0.0.1:${port}/healthz`, first.ca).catch(() => 0);
  await expect.poll(health).toBe(200);
  const download = await open(`https://127.0.0.1:${port}/ignition`, { ca: first.ca, headers });
  void server.stop('SIGUSR2');
  await expect.poll(health).toBe(0);
  expect((await buffer(download)).length).toBe(Number(download.headers['content-length']));
  expect(await server.child.exited).toBe(1);
  expect(server.child.output).toContain('--admin-addr: cannot listen');
});
