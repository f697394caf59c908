import { backoffMs } from './retry.ts';
import { mayTakeSlot, RoundRobin } from './round-robin.ts';

/** A timer cannot span more than 24 days, so a longer delay is waited out in steps. */
const LONGEST_TIMER_MS = 2 ** 31 - 1;

export interface ReconcileOptions {
  concurrency: number;
  maxDelayMs: number;
  onFirstFailure?: (key: string, error: unknown) => void;
}

/**
 * A queue of keys to reconcile. A key added twice comes out once, and never while a consumer is
 * still busy with it. Any number of consumers may share the queue.
 */
export class WorkQueue {
  /** The keys that are due, each with its group. */
  readonly #ready = new Map<string, string>();
  /** The same keys, in the order in which they come out. */
  readonly #turns = new RoundRobin<string>();
  /** The keys that consumers are busy with, each with its group. */
  readonly #busy = new Map<string, string>();
  readonly #delayed = new Map<string, { dueAt: number; timer: NodeJS.Timeout }>();
  readonly #idleConsumers = new Set<() => void>();
  readonly #signal: AbortSignal;
  readonly #groupOf: ((key: string) => string) | undefined;
  #consumers = 0;

  /**
   * When `signal` aborts the queue empties, and its consumers' loops end. With `groupOf`, which is
   * asked when a key falls due, the groups take turns, and no group gets the last of several
   * consumers while it has all the others.
   */
  constructor(signal: AbortSignal, groupOf?: (key: string) => string) {
    this.#signal = signal;
    this.#groupOf = groupOf;
    signal.addEventListener('abort', () => {
      for (const key of [...this.#delayed.keys(), ...this.#ready.keys()]) this.remove(key);
      this.#wake();
    });
  }

  /** The number of keys that are due and wait for a consumer. */
  get depth(): number {
    return this.#ready.size;
  }

  add(key: string): void {
    this.#addAt(key, 0);
  }

  /**
   * Queues `key` after `delayMs`, unless it is due earlier already. Infinity means never. The delay
   * is measured on the monotonic clock, so setting the system's clock does not affect it.
   */
  addAfter(key: string, delayMs: number): void {
    this.#addAt(key, performance.now() + delayMs);
  }

  remove(key: string): void {
    clearTimeout(this.#delayed.get(key)?.timer);
    this.#delayed.delete(key);
    const group = this.#ready.get(key);
    if (group !== undefined) this.#turns.delete(group, key);
    this.#ready.delete(key);
  }

  /** Runs `handle`, which must not reject, on at most `concurrency` keys at a time. */
  async consume(concurrency: number, handle: (key: string) => Promise<void>): Promise<void> {
    this.#consumers += concurrency;
    const consumers = Array.from({ length: concurrency }, async () => {
      while (!this.#signal.aborted) {
        const key = this.#take();
        if (key === undefined)
          await new Promise<void>((resolve) => this.#idleConsumers.add(resolve));
        else await handle(key).finally(() => this.#release(key));
      }
    });
    await Promise.all(consumers);
  }

  /**
   * Like `consume`, but a key whose `handle` rejects is added again with backoff. Only the first
   * failure in a row of each key is reported, so that an outage is one log line.
   */
  reconcile(options: ReconcileOptions, handle: (key: string) => Promise<void>): Promise<void> {
    const failures = new Map<string, number>();
    return this.consume(options.concurrency, async (key) => {
      try {
        await handle(key);
        failures.delete(key);
      } catch (error) {
        const count = (failures.get(key) ?? 0) + 1;
        failures.set(key, count);
        if (count === 1) options.onFirstFailure?.(key, error);
        this.addAfter(key, backoffMs(count, options.maxDelayMs));
      }
    });
  }

  #addAt(key: string, dueAt: number): void {
    if (this.#signal.aborted || this.#ready.has(key)) return;
    if (dueAt >= (this.#delayed.get(key)?.dueAt ?? Infinity)) return;
    this.remove(key);
    const delayMs = dueAt - performance.now();
    if (delayMs <= 0) {
      const group = this.#groupOf?.(key) ?? '';
      this.#ready.set(key, group);
      this.#turns.add(group, key);
      this.#wake();
      return;
    }
    const again = (): void => {
      this.#delayed.delete(key);
      this.#addAt(key, dueAt);
    };
    const timer = setTimeout(again, Math.min(delayMs, LONGEST_TIMER_MS));
    this.#delayed.set(key, { dueAt, timer });
  }

  #take(): string | undefined {
    const next = this.#turns.take(
      (group) => !this.#groupOf || mayTakeSlot(group, [...this.#busy.values()], this.#consumers),
      (key) => !this.#busy.has(key),
    );
    if (!next) return undefined;
    this.#ready.delete(next.item);
    this.#busy.set(next.item, next.group);
    return next.item;
  }

  #release(key: string): void {
    this.#busy.delete(key);
    if (this.#ready.size > 0) this.#wake();
  }

  #wake(): void {
    for (const wake of this.#idleConsumers) wake();
    this.#idleConsumers.clear();
  }
}
