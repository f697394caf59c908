import { once } from 'node:events';
import { connect, createServer, type Socket } from 'node:net';
import { freePort } from './ports.ts';

/** A TCP relay between two loopback ports, for playing network faults on a real server. */
export interface Relay {
  readonly port: number;
  /** Connections accepted so far. */
  readonly connections: number;
  readonly openConnections: number;
  /** Resets every open connection. New ones are not affected. */
  cut(): void;
  /** Keeps connections open, and accepts new ones, but carries nothing either way. */
  silence(): void;
  /** Cuts every connection and stops listening. */
  refuse(): Promise<void>;
  /**
   * Carries new connections again. Silenced ones stay silent, as behind a firewall that has
   * forgotten them, until their client gives up or they are cut.
   */
  recover(): Promise<void>;
  close(): Promise<void>;
}

export async function startRelay(targetPort: number): Promise<Relay> {
  const port = await freePort();
  const clients = new Set<Socket>();
  const silencers = new Map<Socket, () => void>();
  let connections = 0;
  let silent = false;

  const server = createServer({ noDelay: true }, (client) => {
    connections++;
    clients.add(client);
    client.on('error', () => client.destroy());
    client.on('close', () => {
      clients.delete(client);
      silencers.delete(client);
    });
    if (silent) client.resume();
    else silencers.set(client, forward(client, targetPort));
  });

  function cut() {
    for (const client of clients) reset(client);
  }

  async function refuse() {
    if (!server.listening) return;
    server.close();
    cut();
    await once(server, 'close');
  }

  async function recover() {
    silent = false;
    if (!server.listening) await once(server.listen(port, '127.0.0.1'), 'listening');
  }

  await recover();
  return {
    port,
    get connections() {
      return connections;
    },
    get openConnections() {
      return clients.size;
    },
    cut,
    silence() {
      silent = true;
      for (const silence of silencers.values()) silence();
    },
    refuse,
    recover,
    close: refuse,
  };
}

/** Connects a client to the target. The returned function silently stops the forwarding. */
function forward(client: Socket, targetPort: number): () => void {
  const target = connect({ host: '127.0.0.1', port: targetPort, noDelay: true });
  target.on('error', () => reset(client));
  client.on('close', () => target.destroy());
  client.pipe(target).pipe(client);
  return () => {
    target.unpipe(client).destroy();
    client.unpipe(target).resume();
  };
}

function reset(socket: Socket) {
  // Node cannot reset a socket that it has begun to shut down.
  if (socket.writable) socket.resetAndDestroy();
  else socket.destroy();
}
