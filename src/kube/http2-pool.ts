import { once } from 'node:events';
import type { IncomingHttpHeaders, OutgoingHttpHeaders } from 'node:http';
import http2, { type ClientHttp2Session } from 'node:http2';
import { isIP } from 'node:net';
import type { Readable } from 'node:stream';
import tls from 'node:tls';
import { bareHost } from '../base/host.ts';

const CONNECT_TIMEOUT_MS = 5000;

/** A response whose body is still to be read, over either version of HTTP. */
export type StreamedResponse = Readable & {
  statusCode?: number | undefined;
  headers: IncomingHttpHeaders;
};

/**
 * Carries many watches on a few HTTP/2 connections. Over HTTP/1.1 each watch needs a TLS connection
 * of its own, which takes about 100 KiB.
 */
export class Http2Pool {
  readonly #server: URL;
  readonly #tlsOptions: tls.ConnectionOptions;
  readonly #pingMs: number;
  /** The number of open streams on each connection. */
  readonly #streams = new Map<ClientHttp2Session, number>();
  /** A load balancer picks a server for each connection, so these get no further requests. */
  readonly #toBusyServer = new WeakSet<ClientHttp2Session>();
  #connecting: Promise<void> | undefined;
  #isSupported = true;

  constructor(server: URL, tlsOptions: tls.ConnectionOptions, pingMs: number) {
    this.#server = server;
    this.#tlsOptions = tlsOptions;
    this.#pingMs = pingMs;
  }

  /** Resolves to undefined if the server does not speak HTTP/2, as some gateways do not. */
  async get(
    path: string,
    headers: OutgoingHttpHeaders,
    signal: AbortSignal,
  ): Promise<StreamedResponse | undefined> {
    while (this.#isSupported) {
      signal.throwIfAborted();
      const session = [...this.#streams.keys()].find((one) => this.#hasRoom(one));
      if (session) return this.#send(session, { ...headers, ':path': path }, signal);
      await (this.#connecting ??= this.#connect().finally(() => (this.#connecting = undefined)));
    }
    return undefined;
  }

  close(): void {
    for (const session of this.#streams.keys()) session.destroy(new Error('the client is closed'));
  }

  /** A session is `closed` once the server has asked for new requests to go elsewhere. */
  #hasRoom(session: ClientHttp2Session): boolean {
    if (session.closed || session.destroyed || this.#toBusyServer.has(session)) return false;
    return (this.#streams.get(session) ?? 0) < (session.remoteSettings.maxConcurrentStreams || 1);
  }

  #send(
    session: ClientHttp2Session,
    headers: OutgoingHttpHeaders,
    signal: AbortSignal,
  ): Promise<StreamedResponse> {
    const stream = session.request(headers, { signal });
    this.#count(session, 1);
    return new Promise((resolve, reject) => {
      stream.on('error', reject).on('close', () => {
        this.#count(session, -1);
        reject(new Error('the connection closed'));
      });
      stream.on('response', (received) => {
        const statusCode = received[':status'] ?? 0;
        if (statusCode === 429 || statusCode >= 500) this.#toBusyServer.add(session);
        resolve(Object.assign(stream, { statusCode, headers: received }));
      });
    });
  }

  #count(session: ClientHttp2Session, change: number): void {
    const streams = this.#streams.get(session);
    if (streams !== undefined) this.#streams.set(session, streams + change);
  }

  async #connect(): Promise<void> {
    const host = bareHost(this.#server.hostname);
    const socket = tls.connect({
      ...this.#tlsOptions,
      host,
      port: Number(this.#server.port || 443),
      servername: this.#tlsOptions.servername ?? (isIP(host) ? undefined : host),
      ALPNProtocols: ['h2', 'http/1.1'],
    });
    const signal = AbortSignal.timeout(CONNECT_TIMEOUT_MS);
    try {
      await once(socket, 'secureConnect', { signal });
      this.#isSupported = socket.alpnProtocol === 'h2';
      if (!this.#isSupported) return void socket.destroy();
      const session = http2.connect(this.#server, { createConnection: () => socket });
      // A connection's error reaches the callers through their streams.
      session.on('error', () => undefined);
      await once(session, 'remoteSettings', { signal });
      // The calls' own timers keep the process alive, so an idle connection does not.
      session.unref();
      this.#keep(session);
    } catch (error) {
      socket.destroy();
      throw error;
    }
  }

  /** Keeps a connection while it has streams and answers pings. A watch alone may be silent. */
  #keep(session: ClientHttp2Session): void {
    let hasAnswered = true;
    const timer = setInterval(() => {
      if (!hasAnswered) {
        session.destroy(new Error('the server did not answer a ping'));
      } else if (this.#streams.get(session) === 0) {
        session.destroy();
      } else if (!session.destroyed) {
        hasAnswered = false;
        // After a GOAWAY every ping fails, so the streams that remain move to another connection.
        session.ping((error) => (hasAnswered = !error));
      }
    }, this.#pingMs).unref();
    this.#streams.set(session, 0);
    session.once('close', () => {
      clearInterval(timer);
      this.#streams.delete(session);
    });
  }
}
