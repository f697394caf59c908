import { constants } from 'node:crypto';
import { once } from 'node:events';
import { createServer, type RequestListener, type Server } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import { type AddressInfo, Server as NetServer, type Socket } from 'node:net';
import {
  fastify,
  type FastifyInstance,
  type FastifyReply,
  type FastifyServerOptions,
} from 'fastify';
import { messageOf, PilotlightError } from '../base/errors.ts';
import { pause } from '../base/wait.ts';
import type { ServingCertificate } from '../tls/serving-certificate.ts';
import { acceptedSocket, Connections } from './connections.ts';
import { HandshakeQueue } from './handshake-queue.ts';

const TIMEOUTS = {
  headersTimeout: 15_000,
  requestTimeout: 30_000,
  connectionsCheckingInterval: 2500,
  // This is longer than the 5 s between Ignition's retries, which then share one handshake.
  keepAliveTimeout: 15_000,
};
const TLS = {
  // Clients put first the cipher that their CPU runs fastest.
  honorCipherOrder: false,
  // No node resumes a TLS session, so session tickets would only cost CPU.
  secureOptions: constants.SSL_OP_NO_TICKET,
};
const HANDSHAKE_TIMEOUT_MS = 15_000;
/** TCP probes find a peer that vanished in mid-download. One that reads slowly is left alone. */
const TCP_KEEPALIVE = { keepAlive: true, keepAliveInitialDelay: 30_000 };
/** The default limit is enough for operators, scrapers and other replicas. */
const MAX_CONNECTIONS = 256;
/** A node's request arrives within this time of its handshake. */
const REQUEST_DUE_MS = 50;
const BACKLOG = 8192;
const LINGER_MS = 2000;

export interface Address {
  host: string;
  port: number;
}

export interface ListenerOptions extends FastifyServerOptions {
  /** Absent for plain HTTP. */
  certificate?: ServingCertificate | undefined;
  maxConnections?: number;
}

/** A Fastify app on one port, which can stop without cutting an answer short. */
export class Listener {
  readonly app: FastifyInstance;
  readonly #scheme: string;
  readonly connections: Connections;
  #closing = false;

  constructor({ certificate, maxConnections = MAX_CONNECTIONS, ...options }: ListenerOptions = {}) {
    this.connections = new Connections(maxConnections);
    this.#scheme = certificate ? 'https' : 'http';
    this.app = fastify({
      // Node's own answers here are 400 and 408, and either would end a node's boot.
      clientErrorHandler: (_error, socket) => socket.destroy(),
      // Fastify's own answer repeats the URL, and any token in it.
      frameworkErrors: (_error, _request, reply: FastifyReply) =>
        void reply.code(400).send('The URL is malformed.\n'),
      ...options,
      serverFactory: (route) =>
        this.#createServer(certificate, (request, response) => {
          // A node retries a request that got no answer, but not one whose answer was cut.
          if (this.#closing || !this.connections.track(response)) request.socket.destroy();
          else route(request, response);
        }),
    });
  }

  /** Resolves to the base URL. `setting` is the flag that an error names. */
  async listen({ host, port }: Address, setting: string): Promise<string> {
    await this.app.ready();
    const { server } = this.app;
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

  /** Lets responses finish for up to `timeoutMs`. Resolves to the number that were cut short. */
  async close(timeoutMs: number): Promise<number> {
    // The HTTP server's own `close` destroys a connection whose body is queued but not yet sent.
    if (this.app.server.listening) NetServer.prototype.close.call(this.app.server);
    const deadline = performance.now() + timeoutMs;
    const { connections } = this;
    await this.#until(() => !connections.busy, timeoutMs);
    const cut = connections.pendingResponses;
    this.#closing = true;

    // The end of a body may still be in the kernel. A client that hangs up has read it all.
    connections.endUsed();
    await this.#until(() => !connections.used, Math.min(deadline - performance.now(), LINGER_MS));
    connections.destroyAll();
    return cut;
  }

  #createServer(certificate: ServingCertificate | undefined, handle: RequestListener): Server {
    const options = { ...TIMEOUTS, ...TCP_KEEPALIVE };
    let server: Server;
    if (certificate) {
      const tls = { ...certificate.pair, ...TLS, handshakeTimeout: HANDSHAKE_TIMEOUT_MS };
      const secure = createTlsServer({ ...options, ...tls }, handle);
      certificate.subscribe(() => secure.setSecureContext({ ...certificate.pair, ...TLS }));
      this.#limitHandshakes(secure);
      server = secure;
    } else {
      server = createServer(options, handle);
    }
    return server.on('connection', (socket: Socket) => this.connections.accept(socket));
  }

  /** A connection keeps its slot through its handshake and any download that follows at once. */
  #limitHandshakes(server: Server): void {
    const queue = new HandshakeQueue(server, HANDSHAKE_TIMEOUT_MS);
    server.on('secureConnection', (stream: Socket) => {
      const socket = acceptedSocket(stream);
      setTimeout(() => {
        const download = this.connections.beingSent(socket);
        if (download) download.on('close', () => queue.release(socket));
        else queue.release(socket);
      }, REQUEST_DUE_MS);
    });
  }

  async #until(done: () => boolean, timeoutMs: number): Promise<void> {
    const reached = new AbortController();
    this.connections.onEnd = () => {
      if (done()) reached.abort();
    };
    this.connections.onEnd();
    await pause(Math.max(timeoutMs, 0), reached.signal);
  }
}
