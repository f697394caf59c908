import type { PoolIndex } from '../pools/pool-index.ts';

/** Answering thousands of requests in one event loop iteration would stall probes for seconds. */
const RELEASE_BATCH_SIZE = 8;

/** Holds requests open until their pool changes. */
export class HeldRequests {
  readonly #byPool = new Map<string, Set<() => void>>();
  readonly #woken: (() => void)[] = [];
  #size = 0;

  /** When `signal` aborts, every request is released. */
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
      const wake = (): void => {
        clearTimeout(timer);
        waiters.delete(wake);
        if (waiters.size === 0) this.#byPool.delete(poolName);
        if (this.#woken.push(resolve) === 1) setImmediate(() => this.#releaseBatch());
      };
      const timer = setTimeout(wake, timeoutMs);
      waiters.add(wake);
    });
  }

  #releaseBatch(): void {
    for (const resolve of this.#woken.splice(0, RELEASE_BATCH_SIZE)) {
      this.#size--;
      resolve();
    }
    if (this.#woken.length > 0) setImmediate(() => this.#releaseBatch());
  }

  #wake(poolName: string): void {
    for (const wake of this.#byPool.get(poolName) ?? []) wake();
  }
}
