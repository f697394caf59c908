import { once } from 'node:events';
import { expect, onTestFinished, test } from 'vitest';
import { Listener } from '../../src/net/listener.ts';
import { call } from '../support/http.ts';
import { openWire, requestText } from '../support/wire.ts';

/** A listener whose one route never answers. */
async function listen() {
  const listener = new Listener();
  const arrived: string[] = [];
  listener.app.get('/never/*', (request, reply) => {
    reply.hijack();
    arrived.push(request.url);
  });
  const url = await listener.listen({ host: '127.0.0.1', port: 0 }, '--addr');
  onTestFinished(async () => void (await listener.close(0)));
  return { listener, url, arrived };
}

test.each([
  ['bytes that are not HTTP', 'hello\r\n\r\n'],
  ['oversized headers', requestText('/', { padding: 'x'.repeat(100_000) })],
])('%s get no status, which a node would take as final', async (_name, text) => {
  const wire = await openWire((await listen()).url);
  wire.socket.write(text);
  expect(await wire.closed).toBe('');
});

test('a URL that cannot be decoded is not repeated, since it may hold a token', async () => {
  const { status, text } = await call(`${(await listen()).url}/never/%zz-secret`);
  expect(status).toBe(400);
  expect(text).not.toContain('secret');
});

test('closing counts the answers that it cuts', async () => {
  const { listener, url, arrived } = await listen();
  const wire = await openWire(url);
  wire.socket.write(requestText('/never/1'));
  await expect.poll(() => arrived).toHaveLength(1);
  expect(await listener.close(10)).toBe(1);
  expect(await wire.closed).toBe('');
});

test('closing does not wait for the pipelined requests of a client that has gone', async () => {
  const { listener, url, arrived } = await listen();
  const wire = await openWire(url);
  wire.socket.write(requestText('/never/1') + requestText('/never/2'));
  await expect.poll(() => arrived).toHaveLength(2);
  wire.socket.resetAndDestroy();
  await expect.poll(() => listener.connections.size).toBe(0);
  expect(await listener.close(1000)).toBe(0);
});

test('a request that comes when closing is almost done is not begun, lest it be cut', async () => {
  const { listener, url, arrived } = await listen();
  const [lingering, late] = [await openWire(url), await openWire(url)];
  lingering.socket.write(requestText('/'));
  await expect.poll(lingering.statuses).toEqual([404]);
  lingering.socket.allowHalfOpen = true;

  const closed = listener.close(60_000);
  await once(lingering.socket, 'end');
  late.socket.write(requestText('/never/1'));
  expect(await late.closed).toBe('');
  lingering.socket.end();
  await closed;
  expect(arrived).toEqual([]);
});

test('a client that piles up requests without reading their answers is dropped', async () => {
  const { url, arrived } = await listen();
  const wire = await openWire(url);
  wire.socket.write(requestText('/never/1').repeat(500));
  expect(await wire.closed).toBe('');
  expect(arrived.length).toBeLessThan(50);
});
