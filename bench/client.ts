import { setTimeout as sleep } from 'node:timers/promises';
import { connect, createSecureContext, type SecureContext } from 'node:tls';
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
  body: Buffer;
  /** If the rest differs for each fetch, only this many bytes and the length are compared. */
  comparedBytes?: number;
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
  fetch(
    { token, path = '/ignition', body, comparedBytes = body.length }: FetchRequest,
    mayRetry = async () => false,
  ): Promise<Result> {
    return new Promise((resolve) => {
      const socket = connect({ host: '127.0.0.1', port: this.#port, secureContext: this.#context });
      let result: Result = 'retry';
      let head = '';
      let received: number | undefined;
      const end = (as: Result) => {
        result = as;
        socket.destroy();
      };

      socket.setTimeout(TIMEOUT_MS, () => received === undefined && socket.destroy());
      socket.on('error', () => {}).on('close', () => resolve(result));
      const text = requestText(path, { ...IGNITION_HEADERS, authorization: `Bearer ${token}` });
      socket.write(text);
      socket.on('data', (chunk: Buffer) => {
        if (received === undefined) {
          const before = head.length;
          head += chunk.toString('latin1');
          const length = head.indexOf('\r\n\r\n') + 4;
          if (length < 4) return;
          if (head.startsWith('HTTP/1.1 503')) {
            head = '';
            return void mayRetry().then((may) => (may ? socket.write(text) : end('retry')));
          }
          if (!head.startsWith('HTTP/1.1 200')) return end(head[9] === '5' ? 'retry' : 'refused');
          const promised = /^content-length: (\d+)/im.exec(head)?.[1];
          if (Number(promised) !== body.length) return end('wrong');
          [result, received, head, chunk] = ['cut', 0, '', chunk.subarray(length - before)];
        }
        const expected = body.subarray(
          received,
          Math.min((received += chunk.length), comparedBytes),
        );
        if (!chunk.subarray(0, expected.length).equals(expected) || received > body.length)
          end('wrong');
        else if (received === body.length) end('served');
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
