import { once } from 'node:events';
import { createServer, type RequestListener, type Server, type ServerResponse } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import { type AddressInfo, Server as NetServer, type Socket } from 'node:net';
import {
  fastify,
  type FastifyInstance,
  type FastifyReply,
  type FastifyServerOptions,
} from 'fastify';
import { messageOf, PilotlightError } from '../pools/errors.ts';
import { pause } from '../pools/wait.ts';
import type { Identity } from '../tls/identity.ts';

const TIMEOUTS = {
  headersTimeout: 15_000,
  requestTimeout: 30_000,
  connectionsCheckingInterval: 2500,
  // Longer than the 5 s between Ignition's retries, which then share one handshake.
  keepAliveTimeout: 15_000,
};
const HANDSHAKE_TIMEOUT_MS = 15_000;
/** TCP probes find a peer that vanished in mid-download. One that reads slowly is left alone. */
const PROBES = { keepAlive: true, keepAliveInitialDelay: 30_000 };
const BACKLOG = 8192;
const LINGER_MS = 2000;

export interface Address {
  host: string;
  port: number;
}

export interface ListenerOptions extends FastifyServerOptions {
  /** Absent for plain HTTP. */
  identity?: Identity | undefined;
}

/** A Fastify app on one port, which can stop without cutting an answer short. */
export class Listener {
  readonly app: FastifyInstance;
  readonly #scheme: string;
  readonly #connections = new Set<Socket>();
  /** The connections that have carried a request (with TLS, the outer sockets): answers owed. */
  readonly #used = new Map<Socket, number>();
  #answering = 0;
  #hangingUp = false;
  #onQuiet: (() => void) | undefined;

  constructor({ identity, ...options }: ListenerOptions = {}) {
    this.#scheme = identity ? 'https' : 'http';
    this.app = fastify({
      // Node's own answers here are 400 and 408, and either would end a node's boot.
      clientErrorHandler: (_error, socket) => socket.destroy(),
      // Fastify's own answer repeats the URL, and any token in it.
      frameworkErrors: (_error, _request, reply: FastifyReply) =>
        void reply.code(400).send('The URL is malformed.\n'),
      ...options,
      serverFactory: (route) =>
        this.#createServer(identity, (request, response) => {
          // A node retries a request that got no answer, but not one whose answer was cut.
          if (this.#hangingUp) return void request.socket.destroy();
          this.#track(request.socket, response);
          route(request, response);
        }),
    });
  }

  get connections(): number {
    return this.#connections.size;
  }

  /** Resolves to the base URL. `setting` is the flag to blame if the address cannot be had. */
  async listen({ host, port }: Address, setting: string): Promise<string> {
    const { server } = await this.app.ready().then(() => ({ server: this.app.server }));
    try {
      await once(server.listen({ host, port, backlog: BACKLOG }), 'listening');
    } catch (cause) {
      const inUse = (cause as NodeJS.ErrnoException).code === 'EADDRINUSE';
      const why = inUse ? `port ${port} is in use; choose another` : messageOf(cause);
      throw new PilotlightError('Unavailable', `${setting}: cannot listen: ${why}`, { cause });
    }
    const bound = server.address() as AddressInfo;
    const address = bound.family === 'IPv6' ? `[${bound.address}]` : bound.address;
    return `${this.#scheme}://${address}:${bound.port}`;
  }

  /** Lets answers in progress finish, for up to `timeoutMs`. Resolves to the number that were cut. */
  async close(timeoutMs: number): Promise<number> {
    // The HTTP server's own `close` destroys a connection whose body is queued but not yet sent.
    if (this.app.server.listening) NetServer.prototype.close.call(this.app.server);
    const deadline = performance.now() + timeoutMs;
    await this.#until(() => this.#answering === 0, timeoutMs);
    const cut = this.#answering;
    this.#hangingUp = true;

    // The end of a body may still be in the kernel. A client that hangs up has read it all.
    for (const socket of this.#used.keys()) socket.end();
    await this.#until(
      () => this.#used.size === 0,
      Math.min(deadline - performance.now(), LINGER_MS),
    );
    for (const socket of this.#connections) socket.destroy();
    return cut;
  }

  #createServer(identity: Identity | undefined, handle: RequestListener): Server {
    const options = { ...TIMEOUTS, ...PROBES };
    let server: Server;
    if (identity) {
      const tls = { ...identity.pair, handshakeTimeout: HANDSHAKE_TIMEOUT_MS };
      const secure = createTlsServer({ ...options, ...tls }, handle);
      identity.subscribe(() => secure.setSecureContext(identity.pair));
      server = secure;
    } else {
      server = createServer(options, handle);
    }
    return server.on('connection', (socket: Socket) => {
      this.#connections.add(socket);
      socket.on('close', () => this.#connections.delete(socket));
    });
  }

  #track(socket: Socket, response: ServerResponse): void {
    if (!this.#used.has(socket)) {
      this.#used.set(socket, 0);
      // A response that is queued behind another never hears that its connection closed.
      socket.on('close', () => {
        this.#answering -= this.#used.get(socket) ?? 0;
        this.#used.delete(socket);
        this.#onQuiet?.();
      });
    }
    this.#owe(socket, 1);
    response.on('close', () => this.#owe(socket, -1));
  }

  #owe(socket: Socket, change: number): void {
    const owed = this.#used.get(socket);
    if (owed === undefined) return;
    this.#used.set(socket, owed + change);
    this.#answering += change;
    this.#onQuiet?.();
  }

  async #until(done: () => boolean, timeoutMs: number): Promise<void> {
    const reached = new AbortController();
    this.#onQuiet = () => {
      if (done()) reached.abort();
    };
    this.#onQuiet();
    await pause(Math.max(timeoutMs, 0), reached.signal);
  }
}
