import http, { type ClientRequest, type IncomingMessage } from 'node:http';
import https from 'node:https';
import { text } from 'node:stream/consumers';
import { isDeepStrictEqual } from 'node:util';
import { messageOf } from '../base/errors.ts';
import { tryParseJson } from '../base/json.ts';
import { pause, unlessAborted } from '../base/wait.ts';
import { Deadline } from './deadline.ts';
import { ApiError, errorFromStatus } from './errors.ts';
import type { Credentials, KubeAuth } from './auth.ts';
import type { StreamedResponse } from './http2-pool.ts';
import { RestoreDetector } from './restore-detector.ts';
import { retryAfterMs } from './retry-after.ts';

/** Nodes wait on some calls, and give up on a request after ten seconds. */
const DEFAULT_TIMEOUT_MS = 5000;
const MAX_RETRIES = 10;
/** The tunnel's own timer only frees its socket, so it runs out after the call's deadline. */
const TUNNEL_GRACE_MS = 100;
/** TCP probes start after this much silence, and find a dead peer long before a watch is due. */
const KEEPALIVE_MS = 10_000;
/** An API server that has just started forbids everything, until it has read the RBAC rules. */
export const STARTING_MS = 5000;

export type Method = 'GET' | 'POST' | 'PATCH' | 'DELETE';
export type Query = Record<string, string | number | boolean | undefined>;

export interface CallOptions {
  /** On abort, the call rejects with the signal's reason. */
  signal?: AbortSignal;
  /** The timeout covers the whole call, retries included. */
  timeoutMs?: number;
}

export interface RequestOptions extends CallOptions {
  query?: Query;
  /** The body is sent as JSON; with `PATCH`, as a merge patch. */
  body?: object;
  accept?: string;
  /** Whether the request is safe to send twice. By default only a `GET` is. */
  repeatable?: boolean;
}

export interface Call extends RequestOptions {
  method: Method;
  path: string;
  /** How error messages name the call: `get secrets/worker`. */
  action: string;
  /** Errors may quote whatever the server says. */
  quotable?: boolean;
  /** A `GET` shares an HTTP/2 connection with other calls, where that is possible. */
  multiplexed?: boolean;
}

/** HTTP to the API server: deadlines, the retries that are safe, and failures as `ApiError`. */
export class Transport {
  /** The watches that an outage has ended. Only the first of them logs it. */
  readonly lostWatches = new Set<object>();
  readonly restores = new RestoreDetector();
  readonly #server: URL;
  readonly #auth: KubeAuth;
  #closed = false;
  /** The `Date` of the last response, minus the monotonic time of its arrival. */
  #clockOffset = NaN;
  /** Until this time, a 403 may just mean that the server is starting. Infinity while down. */
  #startingUntil = 0;

  constructor(server: URL, auth: KubeAuth) {
    this.#server = server;
    this.#auth = auth;
  }

  async text(call: Call): Promise<string> {
    const deadline = new Deadline(call.timeoutMs ?? DEFAULT_TIMEOUT_MS, call.signal);
    try {
      return await text(await this.#open(call, deadline));
    } catch (error) {
      throw this.#toApiError(error, call, deadline);
    } finally {
      deadline.release();
    }
  }

  async json<T>(call: Call): Promise<T> {
    return parseObject(call, await this.text(call)) as T;
  }

  /** Yields one JSON value a line. Once the response begins, it must end within `streamMs`. */
  async *stream<T>(call: Call, streamMs: number, onOpen: () => void): AsyncGenerator<T> {
    const deadline = new Deadline(call.timeoutMs ?? DEFAULT_TIMEOUT_MS, call.signal);
    let input: StreamedResponse | undefined;
    try {
      input = await this.#open(call, deadline);
      deadline.reset(streamMs);
      onOpen();
      for await (const line of linesOf(input)) {
        if (line) yield parseObject(call, line) as T;
      }
    } catch (error) {
      throw this.#toApiError(error, call, deadline);
    } finally {
      deadline.release();
      input?.destroy();
    }
  }

  serverTime(): number | undefined {
    return Number.isNaN(this.#clockOffset) ? undefined : this.#clockOffset + performance.now();
  }

  close(): void {
    this.#closed = true;
    this.#auth.close();
  }

  /** Resolves to a successful response whose body is still to be read. */
  async #open(call: Call, deadline: Deadline): Promise<StreamedResponse> {
    const { signal } = deadline;
    const credentials = (): Promise<Credentials> => unlessAborted(this.#auth.credentials(), signal);
    let mayRepeat = call.repeatable ?? call.method === 'GET';
    let mayReauthenticate = true;
    let retries = 0;
    for (;;) {
      const used = await credentials();
      if (this.#closed) throw new Error('the client is closed');
      let response = call.multiplexed ? await this.#getOverHttp2(call, used, signal) : undefined;
      if (!response) {
        const request = this.#send(call, used, deadline);
        try {
          // An aborted request reports nothing until it has a socket, which a proxy may never give.
          response = await unlessAborted(responseTo(request), signal);
        } catch (error) {
          if (!request.reusedSocket || signal.aborted) throw error;
          this.#auth.dropIdleConnections();
          if (!mayRepeat) throw error;
          mayRepeat = false;
          continue;
        }
      }

      const status = response.statusCode ?? 0;
      const succeeded = status >= 200 && status < 300;
      const now = performance.now();
      if (succeeded) this.#clockOffset = Date.parse(response.headers.date ?? '') - now;
      this.#startingUntil = succeeded ? 0 : Math.min(this.#startingUntil, now + STARTING_MS);
      if (succeeded) return response;
      const waitMs = retryAfterMs(response, call.method === 'GET');
      const error = errorFromStatus(call, tryParseJson(await text(response)), status, waitMs);
      if (status === 403 && now < this.#startingUntil) {
        throw new ApiError(call.action, { reason: 'Starting', detail: error.detail });
      }
      if (waitMs !== undefined && waitMs < deadline.remainingMs && retries++ < MAX_RETRIES) {
        await pause(waitMs, signal);
        // A load balancer picks a server for each connection, so only a new one reaches another.
        this.#auth.dropIdleConnections();
      } else if (status === 401 && mayReauthenticate) {
        mayReauthenticate = false;
        this.#auth.forgetCredentials(used);
        const { agent, headers } = await credentials();
        if (agent === used.agent && isDeepStrictEqual(headers, used.headers)) throw error;
      } else {
        throw error;
      }
    }
  }

  #send(call: Call, { agent, headers, auth }: Credentials, deadline: Deadline): ClientRequest {
    const { signal } = deadline;
    signal.throwIfAborted();
    const { method } = call;
    const body = call.body && Buffer.from(JSON.stringify(call.body));
    const content = body && {
      'content-type': method === 'PATCH' ? 'application/merge-patch+json' : 'application/json',
      'content-length': body.length,
    };
    return (this.#server.protocol === 'https:' ? https : http)
      .request(this.#server, {
        method,
        path: this.#pathOf(call),
        headers: { ...headers, ...content, ...commonHeaders(call) },
        agent,
        auth,
        signal,
        timeout: Math.ceil(Math.max(deadline.remainingMs, 0)) + TUNNEL_GRACE_MS,
      })
      .on('socket', (socket) => socket.setKeepAlive(true, KEEPALIVE_MS))
      .end(body);
  }

  async #getOverHttp2(
    call: Call,
    { http2, headers, auth }: Credentials,
    signal: AbortSignal,
  ): Promise<StreamedResponse | undefined> {
    // Only the HTTP/1.1 client turns a user name and password into a header.
    if (!http2 || auth) return undefined;
    const allHeaders = { ...headers, ...commonHeaders(call) };
    return unlessAborted(http2.get(this.#pathOf(call), allHeaders, signal), signal);
  }

  /** Behind a gateway, the server's URL has a path of its own. */
  #pathOf({ path, query = {} }: Call): string {
    return this.#server.pathname.replace(/\/$/, '') + path + queryString(query);
  }

  #toApiError(error: unknown, { action, signal }: Call, deadline: Deadline): unknown {
    if (signal?.aborted) return signal.reason;
    if (error instanceof ApiError) return error;
    this.#startingUntil = Infinity;
    if (!deadline.signal.aborted) {
      return new ApiError(action, { reason: 'Unreachable', detail: messageOf(error) });
    }
    this.#auth.dropIdleConnections();
    return new ApiError(action, { reason: 'Timeout', detail: 'the server did not answer in time' });
  }
}

/** The iterator of `node:readline` takes 32 KiB, and a server may have hundreds of watches. */
async function* linesOf(input: StreamedResponse): AsyncGenerator<string> {
  let rest = '';
  for await (const chunk of input.setEncoding('utf8') as AsyncIterable<string>) {
    const lines = chunk.split('\n');
    lines[0] = rest + (lines[0] ?? '');
    rest = lines.pop() ?? '';
    yield* lines;
  }
  yield rest;
}

function responseTo(request: ClientRequest): Promise<IncomingMessage> {
  // The error listener stays, for a connection that breaks while the body is being read.
  return new Promise((resolve, reject) => request.on('response', resolve).on('error', reject));
}

function commonHeaders({ accept = 'application/json' }: Call): Record<string, string> {
  return { accept, 'user-agent': 'pilotlight' };
}

function queryString(query: Query): string {
  const params = new URLSearchParams();
  for (const [name, value] of Object.entries(query)) {
    if (value !== undefined) params.set(name, String(value));
  }
  return params.size > 0 ? `?${params.toString()}` : '';
}

function parseObject({ action }: Call, body: string): object {
  const value = tryParseJson(body);
  if (typeof value === 'object' && value !== null) return value;
  throw new ApiError(action, { reason: 'BadAnswer', detail: 'the answer is not a JSON object' });
}
