import http, { type ClientRequest, type IncomingMessage } from 'node:http';
import https from 'node:https';
import { text } from 'node:stream/consumers';
import { isDeepStrictEqual } from 'node:util';
import { messageOf } from '../base/errors.ts';
import { tryParseJson } from '../base/json.ts';
import { pause, unlessAborted } from '../base/wait.ts';
import { Deadline } from './deadline.ts';
import { ApiError, refusal } from './errors.ts';
import type { Access, KubeAuth } from './auth.ts';

/** Nodes wait on some calls, and give up on a request after ten seconds. */
const DEFAULT_TIMEOUT_MS = 5000;
const MIN_RETRY_AFTER_MS = 100;
/** An API server that has just started forbids everything, until it has read the RBAC rules. */
export const STARTING_MS = 5000;

export type Method = 'GET' | 'POST' | 'PATCH' | 'DELETE';
export type Query = Record<string, string | number | boolean | undefined>;

export interface CallOptions {
  /** On abort, the call rejects with the signal's reason. */
  signal?: AbortSignal;
  /** For the whole call, retries included. */
  timeoutMs?: number;
}

export interface RequestOptions extends CallOptions {
  query?: Query;
  /** Sent as JSON; with `PATCH`, as a merge patch. */
  body?: object;
  accept?: string;
  /** Arriving twice does no more than arriving once. True of `GET` unless told. */
  repeatable?: boolean;
}

export interface Call extends RequestOptions {
  method: Method;
  path: string;
  /** What errors call it: `get secrets/worker`. */
  action: string;
  /** Errors may quote whatever the server says. */
  quotable?: boolean;
}

/** HTTP to the API server: deadlines, the retries that are safe, and failures as `ApiError`. */
export class Transport {
  /** The watches that the server's absence has cut off, so that only the first of them says so. */
  readonly lostWatches = new Set<object>();
  readonly #server: URL;
  readonly #session: KubeAuth;
  #closed = false;
  /** Until when a 403 proves nothing. Infinity while the server is away. */
  #startingUntil = 0;

  constructor(server: URL, session: KubeAuth) {
    this.#server = server;
    this.#session = session;
  }

  async text(call: Call): Promise<string> {
    const deadline = new Deadline(call.timeoutMs ?? DEFAULT_TIMEOUT_MS, call.signal);
    try {
      return await text(await this.#open(call, deadline));
    } catch (error) {
      throw this.#explain(error, call, deadline);
    } finally {
      deadline.release();
    }
  }

  async json<T>(call: Call): Promise<T> {
    return parseAnswer(call, await this.text(call)) as T;
  }

  /** Yields one JSON value a line. Once the answer begins, it must end within `streamMs`. */
  async *stream<T>(call: Call, streamMs: number, onOpen: () => void): AsyncGenerator<T> {
    const deadline = new Deadline(call.timeoutMs ?? DEFAULT_TIMEOUT_MS, call.signal);
    try {
      const response = await this.#open(call, deadline);
      deadline.reset(streamMs);
      onOpen();
      let partial = '';
      for await (const chunk of response.setEncoding('utf8') as AsyncIterable<string>) {
        const lines = chunk.split('\n');
        lines[0] = partial + (lines[0] ?? '');
        partial = lines.pop() ?? '';
        for (const line of lines) if (line) yield parseAnswer(call, line) as T;
      }
    } catch (error) {
      throw this.#explain(error, call, deadline);
    } finally {
      deadline.release();
    }
  }

  close(): void {
    this.#closed = true;
    this.#session.close();
  }

  /** Resolves to a successful answer whose body is still to be read. */
  async #open(call: Call, deadline: Deadline): Promise<IncomingMessage> {
    const { signal } = deadline;
    const access = (): Promise<Access> => unlessAborted(this.#session.access(), signal);
    let mayRepeat = call.repeatable ?? call.method === 'GET';
    let mayLogInAgain = true;
    for (;;) {
      const used = await access();
      const request = this.#send(call, used, signal);
      const response = await answerTo(request).catch((error: unknown) => {
        if (!request.reusedSocket || signal.aborted) throw error;
        this.#session.dropIdleConnections();
        if (!mayRepeat) throw error;
        mayRepeat = false;
      });
      if (!response) continue;

      const status = response.statusCode ?? 0;
      const succeeded = status >= 200 && status < 300;
      const now = performance.now();
      this.#startingUntil = succeeded ? 0 : Math.min(this.#startingUntil, now + STARTING_MS);
      if (succeeded) return response;
      const error = refusal(call, tryParseJson(await text(response)), status);
      if (status === 403 && now < this.#startingUntil) {
        throw new ApiError(call.action, { reason: 'Starting', detail: error.detail });
      }
      if (status === 429 && retryAfterMs(response) < deadline.remainingMs) {
        await pause(retryAfterMs(response), signal);
      } else if (status === 401 && mayLogInAgain) {
        mayLogInAgain = false;
        this.#session.forgetCredentials();
        const { agent, headers } = await access();
        if (agent === used.agent && isDeepStrictEqual(headers, used.headers)) throw error;
      } else {
        throw error;
      }
    }
  }

  #send(call: Call, { agent, headers, auth }: Access, signal: AbortSignal): ClientRequest {
    if (this.#closed) throw new Error('the client is closed');
    signal.throwIfAborted();
    const { method, path, query = {}, accept = 'application/json' } = call;
    const body = call.body && Buffer.from(JSON.stringify(call.body));
    const content = body && {
      'content-type': method === 'PATCH' ? 'application/merge-patch+json' : 'application/json',
      'content-length': body.length,
    };
    return (this.#server.protocol === 'https:' ? https : http)
      .request(this.#server, {
        method,
        // Behind a gateway, the server's URL has a path of its own.
        path: this.#server.pathname.replace(/\/$/, '') + path + queryString(query),
        headers: { ...headers, ...content, accept, 'user-agent': 'pilotlight' },
        agent,
        auth,
        signal,
      })
      .end(body);
  }

  #explain(error: unknown, { action, signal }: Call, deadline: Deadline): unknown {
    if (signal?.aborted) return signal.reason;
    if (error instanceof ApiError) return error;
    this.#startingUntil = Infinity;
    if (!deadline.signal.aborted) {
      return new ApiError(action, { reason: 'Unreachable', detail: messageOf(error) });
    }
    this.#session.dropIdleConnections();
    return new ApiError(action, { reason: 'Timeout', detail: 'the server did not answer in time' });
  }
}

function answerTo(request: ClientRequest): Promise<IncomingMessage> {
  // The error listener stays, for a connection that breaks while the body is being read.
  return new Promise((resolve, reject) => request.on('response', resolve).on('error', reject));
}

function queryString(query: Query): string {
  const params = new URLSearchParams();
  for (const [name, value] of Object.entries(query)) {
    if (value !== undefined) params.set(name, String(value));
  }
  return params.size > 0 ? `?${params.toString()}` : '';
}

function retryAfterMs({ headers }: IncomingMessage): number {
  const seconds = Number(headers['retry-after']);
  return Number.isNaN(seconds) ? 1000 : Math.max(seconds * 1000, MIN_RETRY_AFTER_MS);
}

function parseAnswer({ action }: Call, body: string): object {
  const value = tryParseJson(body);
  if (typeof value === 'object' && value !== null) return value;
  throw new ApiError(action, { reason: 'BadAnswer', detail: 'the answer is not a JSON object' });
}
