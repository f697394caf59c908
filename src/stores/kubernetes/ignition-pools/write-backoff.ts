import type { Logger } from 'pino';
import { backoffMs } from '../../../base/retry.ts';

const MIN_DELAY_MS = 500;
const MAX_DELAY_MS = 60_000;
/** A change of a pool takes two writes, and a repair one. */
const UNDELAYED_WRITES = 4;
const FORGET_AFTER_MS = 3 * MAX_DELAY_MS;

/**
 * Slows the writes for a pool that has not changed, and yet keeps needing them. The cause may be a
 * second server, a controller that reverts the Secret, or an error whose text is never the same.
 */
export class WriteBackoff {
  readonly #log: Logger;
  readonly #writes = new Map<string, { count: number; lastAt: number }>();

  constructor(log: Logger) {
    this.#log = log;
  }

  /** How long to wait before looking at a changed status or user-data Secret. */
  delayMs(pool: string): number {
    const excess = this.#count(pool) - UNDELAYED_WRITES;
    return excess > 0 ? backoffMs(excess, MAX_DELAY_MS) : MIN_DELAY_MS;
  }

  noteWrite(pool: string): void {
    const count = this.#count(pool) + 1;
    this.#writes.set(pool, { count, lastAt: performance.now() });
    if (count !== UNDELAYED_WRITES + 1) return;
    this.#log.warn({ pool }, 'IgnitionPool keeps needing writes; slowing down');
  }

  /** Forgets the writes for a pool that has changed or gone. */
  reset(pool: string): void {
    this.#writes.delete(pool);
  }

  #count(pool: string): number {
    const writes = this.#writes.get(pool);
    return writes && performance.now() - writes.lastAt < FORGET_AFTER_MS ? writes.count : 0;
  }
}
