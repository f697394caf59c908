import { setTimeout as sleep } from 'node:timers/promises';
import { connect, createSecureContext, type SecureContext } from 'node:tls';
import type { Range } from '../src/ignition/overlay/payload-index.ts';
import { IGNITION_HEADERS } from '../test/support/server-process.ts';
import { requestText } from '../test/support/wire.ts';

/** Ignition's own limit on a handshake, and on the wait for headers. */
const TIMEOUT_MS = 10_000;
const MAX_RETRIES = 20;
/** The cipher suites, in the order in which Go offers them on a CPU with AES instructions. */
const CIPHERS = 'TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256';

/** A request, and the body that must come back. */
export interface FetchRequest {
  token: string;
  path?: string;
  /** 0 waits for the response without end. */
  timeoutMs?: number;
  /** A POST is a check-in, which has succeeded with a 204. */
  method?: 'GET' | 'POST';
  body: Buffer;
  /** The ranges of `body` that differ for each fetch, and the check of their texts. */
  varying?: { ranges: Range[]; accepts: (texts: string[]) => boolean };
}

/** `retry` is a 5xx or no response. `refused`, `cut` and `wrong` each fail a boot. */
export type Result = 'served' | 'retry' | 'refused' | 'cut' | 'wrong';

/** Fetches from a server on loopback as a node does, with a full TLS 1.3 handshake each time. */
export class Target {
  readonly #port: number;
  readonly #context: SecureContext;

  constructor(port: number, ca: Buffer) {
    this.#port = port;
    const tls = { ciphers: CIPHERS, ecdhCurve: 'X25519', minVersion: 'TLSv1.3' } as const;
    this.#context = createSecureContext({ ca, ...tls });
  }

  /**
   * Compares the body as it arrives, without storing it. After a 503 it retries on the same
   * connection, as Ignition does, if `mayRetry` resolves to true.
   */
  fetch(request: FetchRequest, mayRetry = async () => false): Promise<Result> {
    const { token, path = '/ignition', method = 'GET', timeoutMs = TIMEOUT_MS, body } = request;
    return new Promise((resolve) => {
      const socket = connect({ host: '127.0.0.1', port: this.#port, secureContext: this.#context });
      let result: Result = 'retry';
      let head = '';
      let check: BodyCheck | undefined;
      const end = (as: Result) => {
        result = as;
        socket.destroy();
      };

      socket.setTimeout(timeoutMs, () => !check && socket.destroy());
      socket.on('error', () => {}).on('close', () => resolve(result));
      const headers = { ...IGNITION_HEADERS, authorization: `Bearer ${token}` };
      const text = requestText(path, headers).replace(/^GET/, method);
      socket.write(text);
      socket.on('data', (chunk: Buffer) => {
        if (!check) {
          const before = head.length;
          head += chunk.toString('latin1');
          const length = head.indexOf('\r\n\r\n') + 4;
          if (length < 4) return;
          if (head.startsWith('HTTP/1.1 503')) {
            head = '';
            return void mayRetry().then((may) => (may ? socket.write(text) : end('retry')));
          }
          if (method === 'POST' && head.startsWith('HTTP/1.1 204')) return end('served');
          if (!head.startsWith('HTTP/1.1 200')) return end(head[9] === '5' ? 'retry' : 'refused');
          const promised = /^content-length: (\d+)/im.exec(head)?.[1];
          if (Number(promised) !== body.length) return end('wrong');
          [result, head, chunk] = ['cut', '', chunk.subarray(length - before)];
          check = new BodyCheck(request);
        }
        if (!check.take(chunk)) end('wrong');
        else if (check.isComplete) end('served');
      });
    });
  }

  /** Retries with Ignition's backoff until there is a final result. */
  async boot(request: FetchRequest): Promise<{ result: Result; retries: number }> {
    let retries = 0;
    const mayRetry = async () => {
      if (retries === MAX_RETRIES) return false;
      return sleep(Math.min(200 * 2 ** retries++, 5000), true);
    };
    for (;;) {
      const result = await this.fetch(request, mayRetry);
      if (result !== 'retry' || !(await mayRetry())) return { result, retries };
    }
  }

  /** Makes `count` fetches, 200 at a time. Throws unless each is served. */
  async fetchMany(count: number, requestOf: (index: number) => FetchRequest): Promise<void> {
    await inParallel(count, 200, async (index) => {
      const result = await this.fetch(requestOf(index));
      if (result !== 'served') throw new Error(`a fetch ended as "${result}"`);
    });
  }
}

/** Compares a body with the expected one as it arrives, and keeps only the ranges that vary. */
class BodyCheck {
  readonly #request: FetchRequest;
  readonly #texts: string[] = [];
  #received = 0;

  constructor(request: FetchRequest) {
    this.#request = request;
  }

  get isComplete(): boolean {
    return this.#received === this.#request.body.length;
  }

  /** Returns false once the body is known to be wrong. It overwrites `chunk`. */
  take(chunk: Buffer): boolean {
    const { body, varying } = this.#request;
    const offset = this.#received;
    this.#received += chunk.length;
    const expected = body.subarray(offset, this.#received);
    for (const [index, { start, end }] of varying?.ranges.entries() ?? []) {
      const [from, to] = [Math.max(start - offset, 0), Math.min(end - offset, chunk.length)];
      if (from >= to) continue;
      this.#texts[index] = (this.#texts[index] ?? '') + chunk.toString('latin1', from, to);
      expected.copy(chunk, from, from, to);
    }
    if (!chunk.equals(expected)) return false;
    return !this.isComplete || (varying?.accepts(this.#texts) ?? true);
  }
}

export async function inParallel(
  count: number,
  atOnce: number,
  work: (index: number) => Promise<void>,
): Promise<void> {
  let next = 0;
  const worker = async () => {
    while (next < count) await work(next++);
  };
  await Promise.all(Array.from({ length: atOnce }, worker));
}
