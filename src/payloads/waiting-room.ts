import type { Catalog } from '../pools/catalog.ts';

/** Where requests wait for their pool to change. */
export class WaitingRoom {
  readonly #byPool = new Map<string, Set<() => void>>();
  #size = 0;

  /** When `signal` aborts, everyone is woken. */
  constructor(catalog: Catalog, signal: AbortSignal) {
    catalog.subscribe((name) => this.#wake(name), signal);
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
        this.#size--;
        resolve();
      };
      const timer = setTimeout(leave, timeoutMs);
      waiters.add(leave);
    });
  }

  #wake(poolName: string): void {
    for (const leave of this.#byPool.get(poolName) ?? []) leave();
  }
}
