import { pause } from './wait.ts';

export interface RetryPolicy {
  /** The longest wait between two tries. Waits double from one second up to this. */
  maxDelayMs: number;
  /** Called for the first failure in a row only, so that an outage is one log line. */
  onFirstFailure?: (error: unknown) => void;
}

/** Returns a delay that doubles from 1 s up to `capMs`. Jitter takes off up to a quarter. */
export function backoffMs(failures: number, capMs: number, jitter: number = Math.random()): number {
  return Math.min(1000 * 2 ** (failures - 1), capMs) * (1 - jitter / 4);
}

/** Runs `task` until it succeeds. Resolves to undefined if `signal` aborts first. */
export async function retry<T>(
  task: () => Promise<T>,
  { maxDelayMs, onFirstFailure }: RetryPolicy,
  signal: AbortSignal,
): Promise<T | undefined> {
  for (let failures = 1; !signal.aborted; failures++) {
    try {
      return await task();
    } catch (error) {
      if (failures === 1 && error !== signal.reason) onFirstFailure?.(error);
      await pause(backoffMs(failures, maxDelayMs), signal);
    }
  }
  return undefined;
}
