import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import type { Replica } from './replica.ts';

/** More than a handshake and the headers, so that a link that stalls here is in mid-body. */
const STALL_AFTER_BYTES = 100_000;

/** One node's way to the replicas. It has a port of its own, so that its fate can be traced. */
export interface Link {
  port: number;
  stalled: boolean;
  /** Whether its last connection was open to a process when that got SIGKILL. */
  lostToKill: boolean;
  resume(): void;
  close(): void;
}

/** Plain TCP, round robin, and no health checks: a dead replica gets its share. */
export class Balancer {
  readonly #replicas: Replica[];
  #turn = 0;

  constructor(replicas: Replica[]) {
    this.#replicas = replicas;
  }

  /** With `stallAt`, the link leads only to that replica, and stops in mid-body until `resume`. */
  async open(stallAt?: Replica): Promise<Link> {
    const server = createServer({ noDelay: true });
    await once(server.listen(0, '127.0.0.1'), 'listening');
    const link: Link = {
      port: (server.address() as AddressInfo).port,
      stalled: false,
      lostToKill: false,
      resume: () => undefined,
      close: () => void server.close(),
    };
    server.on('connection', (client) => {
      const replica = stallAt ?? this.#replicas[this.#turn++ % this.#replicas.length];
      const upstream = join(client, replica, link);
      if (stallAt) stall(client, upstream, link);
    });
    return link;
  }
}

function join(client: Socket, replica: Replica, link: Link): Socket {
  const upstream = connect({ host: '127.0.0.1', port: replica.port, noDelay: true });
  link.lostToKill = false;
  upstream.once('data', () => {
    const { server } = replica;
    const note = () => (link.lostToKill = replica.killed.has(server));
    upstream.prependListener('end', note).prependListener('error', note);
  });
  upstream.on('error', () => client.destroy());
  client.on('error', () => upstream.destroy()).on('close', () => upstream.destroy());
  client.pipe(upstream).pipe(client);
  return upstream;
}

function stall(client: Socket, upstream: Socket, link: Link) {
  upstream.on('data', () => {
    if (link.stalled || upstream.bytesRead < STALL_AFTER_BYTES) return;
    upstream.unpipe(client).pause();
    link.stalled = true;
    link.resume = () => void upstream.pipe(client);
  });
}
