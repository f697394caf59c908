import { buffer } from 'node:stream/consumers';
import { expect, onTestFinished, test } from 'vitest';
import type { Wrapper } from '../support/child.ts';
import { hugeConfig, saying, wordIn } from '../support/configs.ts';
import { open } from '../support/http.ts';
import { IGNITION_HEADERS, ServerProcess } from '../support/server-process.ts';
import { newSite, poolAt } from '../support/site.ts';
import { startUpstream } from '../support/upstream.ts';
import { openWire, requestText } from '../support/wire.ts';

/** Of eight connections, five may be held or downloading for one address. */
const SEATS = 5;

async function smallServer(...args: string[]) {
  const upstream = await startUpstream(() => {});
  const server = await newSite({
    'worker/a.ign': saying('hello'),
    'huge/a.ign': hugeConfig(),
    'slow/pool.yaml': poolAt(upstream.url),
  }).serve('--max-connections', '8', ...args);
  for (const pool of ['worker', 'huge']) await server.until(pool);
  return server;
}

/** Downloads that stand still until the test reads them. */
async function stall(server: ServerProcess, count: number) {
  const headers = { authorization: `Bearer ${await server.token('huge')}` };
  const begin = () => open(`${server.urls.nodes}/ignition`, { ca: server.ca, headers });
  const downloads = await Promise.all(Array.from({ length: count }, begin));
  expect(downloads.map(({ statusCode }) => statusCode)).toEqual(Array(count).fill(200));
  for (const download of downloads) download.on('error', () => {});
  return downloads;
}

/** Opens connections one by one, and leaves each after sending `text`. */
async function crowd(url: string, count: number, ca?: string, text = '') {
  for (let index = 0; index < count; index++) {
    const { socket } = await openWire(url, ca);
    socket.write(text);
    onTestFinished(() => void socket.destroy());
  }
}

test('silent connections make way for a node, and never at the cost of a download', async () => {
  const server = await smallServer();
  const [{ nodes }, token] = [server.urls, await server.token('worker')];
  const [download] = await stall(server, 1);

  for (const [url, text] of [
    [nodes.replace('https', 'http'), ''],
    [nodes.replace('https', 'http'), '\x16\x03\x01'],
    [nodes, ''],
    [nodes, 'GET /ignition HTTP/1.1\r\nHost: '],
    [nodes, requestText('/ignition')],
  ]) {
    await crowd(url, 12, server.ca, text);
    expect(wordIn((await server.fetch(token)).text)).toBe('hello');
    expect(await server.metric('ign_server_connections')).toBeLessThanOrEqual(8);
  }
  expect(await server.metric('ign_server_connections_evicted_total')).toBeGreaterThan(0);
  expect((await buffer(download)).length).toBe(Number(download.headers['content-length']));
});

test('handshakes that stall, more than are let in at once, keep no node out', async () => {
  const server = await newSite({ 'worker/a.ign': saying('hello') }).serve('--max-connections=900');
  await server.until('worker');
  await crowd(server.urls.nodes.replace('https', 'http'), 600, undefined, '\x16\x03\x01');
  expect(wordIn((await server.fetch(await server.token('worker'))).text)).toBe('hello');
});

test('a full server answers 503, spends no use of a token, and cuts no slow reader', async () => {
  const server = await smallServer();
  const { token } = (await server.api('POST /pools/worker/tokens', { maxUses: 1 })).json;
  const downloads = await stall(server, SEATS);

  const { status, headers } = await server.fetch(token, { headers: IGNITION_HEADERS });
  expect([status, headers['pilotlight-reason']]).toEqual([503, 'overloaded']);
  expect(headers).toHaveProperty('retry-after');

  const bodies = await Promise.all(downloads.map(buffer));
  const whole = (await server.fetch(await server.token('huge'))).bytes;
  expect(bodies.every((body) => body.equals(whole))).toBe(true);
  expect(wordIn((await server.fetch(token)).text)).toBe('hello');
});

test('the stalled readers of one address leave room for another', async () => {
  const server = await smallServer('--trust-proxy');
  await stall(server, SEATS);
  const token = await server.token('worker');
  expect((await server.fetch(token)).status).toBe(503);
  const headers = { 'x-forwarded-for': '192.0.2.7' };
  expect((await server.fetch(token, { headers })).status).toBe(200);
});

test('clients that hang up give back their seats, pipelined requests too', async () => {
  const server = await smallServer();
  const wire = await openWire(server.urls.nodes, server.ca);
  const authorization = `Bearer ${await server.token('huge')}`;
  wire.socket.pause().write(requestText('/ignition', { authorization }).repeat(SEATS));
  const token = await server.token('worker');
  await expect.poll(async () => (await server.fetch(token)).status).toBe(503);

  wire.socket.destroy();
  await expect.poll(() => server.metric('ign_server_connections')).toBe(0);
  expect(await stall(server, SEATS)).toHaveLength(SEATS);
});

test('a node that there is no room to hold gets its 503 at once', async () => {
  const server = await smallServer('--hold', '10m');
  await stall(server, SEATS);
  const answer = await server.fetch(await server.token('slow'), { headers: IGNITION_HEADERS });
  expect([answer.status, answer.headers['pilotlight-reason']]).toEqual([503, 'warming']);
});

test('more connections than the process may have open files keep no node out', async () => {
  const site = newSite({ 'worker/a.ign': saying('hello'), '../token': 'a'.repeat(32) });
  const wrapper: Wrapper = (command) => ['prlimit', '--nofile=256', ...command];
  const args = ['--pools', 'pools', '--no-tls', '--admin-token-file', 'token'];
  const server = new ServerProcess(args, { cwd: site.dir, wrapper });
  onTestFinished(() => server.child.kill());
  server.adminToken = 'a'.repeat(32);
  await (await server.listening()).until('worker');

  await crowd(server.urls.nodes, 300);
  expect(wordIn((await server.fetch(await server.token('worker'))).text)).toBe('hello');
});
