import { setMaxListeners } from 'node:events';

/**
 * A signal that aborts with its parent or after a timeout that can be reset. Unlike one from
 * `AbortSignal.any`, it leaves no listener on a long-lived parent once it has ended.
 */
export class Deadline {
  readonly #controller = new AbortController();
  readonly #parent: AbortSignal | undefined;
  #timer: NodeJS.Timeout | undefined;
  #at = 0;

  constructor(ms: number, parent?: AbortSignal) {
    this.#parent = parent;
    this.reset(ms);
    if (!parent) return;
    // Any number of calls may share a signal, and Node would warn of a leak at the eleventh.
    setMaxListeners(0, parent);
    parent.addEventListener('abort', this.end);
    if (parent.aborted) this.end();
  }

  get signal(): AbortSignal {
    return this.#controller.signal;
  }

  get remainingMs(): number {
    return this.#at - performance.now();
  }

  reset(ms: number): void {
    if (this.signal.aborted) return;
    clearTimeout(this.#timer);
    this.#at = performance.now() + ms;
    this.#timer = setTimeout(this.end, Math.max(ms, 0));
  }

  readonly end = (): void => {
    this.release();
    this.#controller.abort(this.#parent?.reason);
  };

  /** Clears the timer and detaches from the parent, without aborting. */
  release(): void {
    clearTimeout(this.#timer);
    this.#parent?.removeEventListener('abort', this.end);
  }
}
