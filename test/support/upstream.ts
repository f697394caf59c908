import { once } from 'node:events';
import { createServer, type IncomingMessage, type RequestListener } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import type { AddressInfo, Socket } from 'node:net';
import { onTestFinished } from 'vitest';
import type { KeyPair } from '../../src/pools/store.ts';
import type { WhenDone } from './lifetime.ts';

export interface UpstreamOptions {
  tls?: KeyPair;
  host?: '127.0.0.1' | '::1';
  whenDone?: WhenDone;
}

export interface Upstream {
  /** With no trailing slash. */
  url: string;
  requests: IncomingMessage[];
  /** Cuts open connections too. Safe to repeat. */
  close(): Promise<void>;
}

/** An HTTP or HTTPS server on a free loopback port, closed when the test ends. */
export async function startUpstream(
  handler: RequestListener,
  { tls, host = '127.0.0.1', whenDone = onTestFinished }: UpstreamOptions = {},
): Promise<Upstream> {
  const requests: IncomingMessage[] = [];
  const sockets: Socket[] = [];
  const server = tls ? createTlsServer(tls) : createServer();
  server.on('connection', (socket: Socket) => sockets.push(socket));
  server.on('request', (request, response) => {
    requests.push(request);
    handler(request, response);
  });

  const close = () =>
    new Promise<void>((resolve) => {
      server.close(() => resolve());
      for (const socket of sockets) socket.destroy();
    });
  whenDone(close);

  await once(server.listen(0, host), 'listening');
  const { port } = server.address() as AddressInfo;
  const url = `${tls ? 'https' : 'http'}://${host === '::1' ? '[::1]' : host}:${port}`;
  return { url, requests, close };
}
