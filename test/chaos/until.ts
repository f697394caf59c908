import { setTimeout as sleep } from 'node:timers/promises';

/** Polls until `check` returns something truthy. Faults cause errors, so those are retried. */
export async function until<T>(
  what: string,
  check: () => T | Promise<T>,
  deadline: AbortSignal,
  intervalMs = 250,
): Promise<NonNullable<T>> {
  let cause: unknown;
  while (!deadline.aborted) {
    try {
      const value = await check();
      if (value) return value;
    } catch (error) {
      cause = error;
    }
    await sleep(intervalMs, undefined, { signal: deadline }).catch(() => undefined);
  }
  throw new Error(`the run ended during the wait for ${what}`, { cause });
}
