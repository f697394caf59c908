import type { StreamedResponse } from './http2-pool.ts';

const MIN_WAIT_MS = 100;
const DEFAULT_WAIT_MS = 1000;
/** A new connection probably leads to another server, so this one's estimate does not apply. */
const RECONNECT_WAIT_MS = 500;

/**
 * How long to wait before a refused request is sent again, or undefined if it should not be.
 * A 429 or 503 comes before the request is handled. After another 5xx a write may have happened.
 */
export function retryAfterMs(
  { statusCode: status = 0, headers }: StreamedResponse,
  isRead: boolean,
): number | undefined {
  const header = headers['retry-after'] ?? '';
  const asked = /^\d+$/.test(header) ? Number(header) * 1000 : undefined;
  const retryable = status === 503 || (status >= 500 && isRead);
  if (status !== 429 && !(retryable && asked !== undefined)) return undefined;

  const waitMs = Math.max(asked ?? DEFAULT_WAIT_MS, MIN_WAIT_MS);
  // A server that is shutting down closes the connection, and asks for a wait of five seconds,
  // which is all the time that most calls have.
  const shuttingDown = status === 503 || headers.connection === 'close';
  return shuttingDown ? Math.min(waitMs, RECONNECT_WAIT_MS) : waitMs;
}
