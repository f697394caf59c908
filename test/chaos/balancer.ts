import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import type { Replica } from './replica.ts';

/** This exceeds the handshake and the headers, so that a link stalls in the middle of the body. */
const STALL_AFTER_BYTES = 100_000;

/** One node's route to the replicas. It has its own port, so that its connections can be traced. */
export interface Link {
  port: number;
  stalled: boolean;
  /** Whether the server of its last connection got SIGKILL while that connection was open. */
  lostToKill: boolean;
  resume(): void;
  close(): void;
}

/** One connection's way straight to a replica, for a client that runs in this process. */
export interface Route {
  port: number;
  /** Whether a process that may have taken the connection has got SIGKILL since. */
  wasKilled(): boolean;
}

/** A round-robin TCP load balancer without health checks, so a dead replica gets its share. */
export class Balancer {
  readonly #replicas: Replica[];
  #next = 0;

  constructor(replicas: Replica[]) {
    this.#replicas = replicas;
  }

  route(): Route {
    const replica = this.#nextReplica();
    const killsBefore = replica.killed.size;
    const { server } = replica;
    return {
      port: replica.port,
      wasKilled: () => replica.killed.has(server) || replica.killed.size > killsBefore,
    };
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
      const replica = stallAt ?? this.#nextReplica();
      const upstream = join(client, replica, link);
      if (stallAt) stall(client, upstream, link);
    });
    return link;
  }

  #nextReplica(): Replica {
    return this.#replicas[this.#next++ % this.#replicas.length];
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
