import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { request } from 'node:http';
import { createServer, type AddressInfo, type Server, type Socket } from 'node:net';
import { join } from 'node:path';
import { pipeline } from 'node:stream';
import { fileURLToPath } from 'node:url';
import { Agent, buildConnector, fetch, type RequestInit, type Response } from 'undici';
import { Child } from '../child.ts';
import { waitUntil } from '../wait-until.ts';
import type { Sandbox } from './sandbox.ts';

/** The way from this process to any address on a sandbox's network. */
export interface Bridge {
  /** `fetch` as if from inside. `ca` is the PEM to trust, `servername` the name to expect. */
  fetch(
    url: string | URL,
    init?: RequestInit & { ca?: string; servername?: string },
  ): Promise<Response>;
  /** Gives a port on this machine's loopback that leads to a port inside. */
  forward(host: string, port: number): Promise<number>;
  /** Stops forwarding. Open connections end with the sandbox. */
  close(): void;
}

const FAR_END = fileURLToPath(new URL('bridge-inside.js', import.meta.url));

export async function startBridge(sandbox: Sandbox): Promise<Bridge> {
  const socketPath = join(sandbox.dir, 'bridge.sock');
  const bridge = new Child([process.execPath, FAR_END, socketPath], {
    env: {},
    wrapper: sandbox.command,
  });
  await waitUntil('the bridge', async () => existsSync(socketPath), { bridge });
  const servers: Server[] = [];

  return {
    fetch(url, { ca, servername, ...init } = {}) {
      const secure = buildConnector({ ca, servername });
      const connect: buildConnector.connector = (options, callback) => {
        const isTls = options.protocol === 'https:';
        tunnel(socketPath, options.hostname, Number(options.port) || (isTls ? 443 : 80)).then(
          (httpSocket) =>
            isTls ? secure({ ...options, httpSocket }, callback) : callback(null, httpSocket),
          (error) => callback(error, null),
        );
      };
      // Without keep-alive, the connection ends with the answer and the agent needs no closing.
      return fetch(url, { ...init, dispatcher: new Agent({ connect, pipelining: 0 }) });
    },
    async forward(host, port) {
      const server = createServer({ noDelay: true, allowHalfOpen: true }, (client) => {
        client.on('error', () => client.destroy());
        tunnel(socketPath, host, port).then(
          (target) => {
            pipeline(client, target, () => {});
            pipeline(target, client, () => {});
          },
          () => client.destroy(),
        );
      });
      servers.push(server);
      await once(server.listen(0, '127.0.0.1'), 'listening');
      return (server.address() as AddressInfo).port;
    },
    close() {
      for (const server of servers) server.close();
    },
  };
}

/** A failure carries the `code` that the connection met inside, such as ECONNREFUSED. */
async function tunnel(socketPath: string, host: string, port: number): Promise<Socket> {
  const path = `${host}:${port}`;
  const asked = request({ socketPath, method: 'CONNECT', path, agent: false }).end();
  const [{ statusCode, statusMessage: code }, socket, head] = await once(asked, 'connect');
  if (statusCode !== 200) {
    socket.destroy();
    throw Object.assign(new Error(`connect ${code} ${path}`), { code });
  }
  socket.unshift(head);
  return socket;
}
