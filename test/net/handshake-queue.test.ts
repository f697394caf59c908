import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { HandshakeQueue } from '../../src/net/handshake-queue.ts';

/** A server that notes what each connection has sent by the time that it is admitted. */
async function listen(timeoutMs = 600_000) {
  const admitted: string[] = [];
  const server = createServer((socket) => admitted.push(`${socket.read()}`));
  new HandshakeQueue(server, timeoutMs);
  const accepted: Socket[] = [];
  server.on('connection', (socket) => accepted.push(socket));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => {
    server.close();
    for (const socket of accepted) socket.destroy();
  });
  const { port } = server.address() as AddressInfo;
  const dial = () => connect(port, '127.0.0.1').on('error', () => {});
  return { admitted, accepted, dial };
}

test('a connection is admitted once it has sent data, with its bytes intact', async () => {
  const { admitted, accepted, dial } = await listen();
  const client = dial();
  await expect.poll(() => accepted).toHaveLength(1);
  expect(admitted).toEqual([]);
  client.write('hello');
  await expect.poll(() => admitted).toEqual(['hello']);
});

test('a client that sent data and gave up is not admitted', async () => {
  const { admitted, accepted, dial } = await listen();
  const client = dial();
  await expect.poll(() => accepted).toHaveLength(1);
  accepted[0].pause();
  await once(client.end('too late'), 'finish');
  accepted[0].resume();
  await once(client.resume(), 'close');
  expect(admitted).toEqual([]);
});

test('a silent connection is closed in the end', async () => {
  const { admitted, dial } = await listen(20);
  await once(dial().resume(), 'close');
  expect(admitted).toEqual([]);
});
