import type { PoolIndex } from '../pools/pool-index.ts';

/** Answering thousands in one round of the event loop would keep probes waiting for seconds. */
const LEAVE_AT_A_TIME = 8;

/** Where requests wait for their pool to change. */
export class HeldRequests {
  readonly #byPool = new Map<string, Set<() => void>>();
  readonly #leaving: (() => void)[] = [];
  #size = 0;

  /** When `signal` aborts, everyone is woken. */
  constructor(index: PoolIndex, signal: AbortSignal) {
    index.subscribe((name) => this.#wake(name), signal);
    signal.addEventListener('abort', () => {
      for (const name of this.#byPool.keys()) this.#wake(name);
    });
  }

  get size(): number {
    return this.#size;
  }

  /** Resolves when the pool or one of its tokens changes, or after `timeoutMs`. */
  wait(poolName: string, timeoutMs: number): Promise<void> {
    const waiters = this.#byPool.get(poolName) ?? new Set();
    this.#byPool.set(poolName, waiters);
    this.#size++;
    return new Promise((resolve) => {
      const leave = (): void => {
        clearTimeout(timer);
        waiters.delete(leave);
        if (waiters.size === 0) this.#byPool.delete(poolName);
        if (this.#leaving.push(resolve) === 1) setImmediate(() => this.#letOut());
      };
      const timer = setTimeout(leave, timeoutMs);
      waiters.add(leave);
    });
  }

  #letOut(): void {
    for (const resolve of this.#leaving.splice(0, LEAVE_AT_A_TIME)) {
      this.#size--;
      resolve();
    }
    if (this.#leaving.length > 0) setImmediate(() => this.#letOut());
  }

  #wake(poolName: string): void {
    for (const leave of this.#byPool.get(poolName) ?? []) leave();
  }
}
