import { setTimeout as sleep } from 'node:timers/promises';

/** Polls until `check` returns something truthy. Faults cause errors, so those are retried. */
export async function until<T>(
  what: string,
  check: () => T | Promise<T>,
  deadline: AbortSignal,
  intervalMs?: number,
): Promise<NonNullable<T>> {
  const startedAt = performance.now();
  let cause: unknown;
  while (!deadline.aborted) {
    try {
      const value = await check();
      if (value) return value;
    } catch (error) {
      cause = error;
    }
    // Many lanes wait out each outage together, so a long wait polls less often.
    const pauseMs = intervalMs ?? Math.min(250 + (performance.now() - startedAt) / 10, 1000);
    await sleep(pauseMs, undefined, { signal: deadline }).catch(() => undefined);
  }
  throw new Error(`the run ended during the wait for ${what}`, { cause });
}
