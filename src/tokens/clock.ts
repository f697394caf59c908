/** A wrong clock is expected to be corrected within this time. */
export const CONFIRM_AFTER_MS = 3_600_000;
/** Clocks that differ by less than this agree. The store's clock is read in whole seconds. */
const TOLERANCE_MS = 2000;

/**
 * Checks the system's clock against the monotonic clock, and against the store's if it has one, so
 * that one wrong reading decides nothing that cannot be undone.
 */
export class CheckedClock {
  readonly #storeTime: () => number | undefined;
  readonly #startedAt = performance.now();
  /** The system's time minus the monotonic time. It changes when the clock is set. */
  #offset = Date.now() - performance.now();
  /** The offset from before the clock jumped ahead, and the monotonic time until which it counts. */
  #beforeJump = { offset: Infinity, until: 0 };

  constructor(storeTime: () => number | undefined) {
    this.#storeTime = storeTime;
  }

  /** Returns the system's time, unless there is evidence that the true time may be earlier. */
  earliest(): number {
    const [now, monotonic] = [Date.now(), performance.now()];
    if (monotonic >= this.#beforeJump.until) this.#beforeJump.offset = Infinity;
    if (now - monotonic > this.#offset + TOLERANCE_MS) {
      const offset = Math.min(this.#offset, this.#beforeJump.offset);
      this.#beforeJump = { offset, until: monotonic + CONFIRM_AFTER_MS };
    }
    this.#offset = now - monotonic;
    const storeTime = this.#storeTime() ?? Infinity;
    return Math.min(now, monotonic + this.#beforeJump.offset, storeTime + TOLERANCE_MS);
  }

  /** Returns the later of the system's time and the store's. */
  latest(): number {
    return Math.max(Date.now(), this.#storeTime() ?? -Infinity);
  }

  /**
   * Returns a time that has surely passed. That is -Infinity during the first hour of a process
   * whose store has no clock, since nothing can confirm the time at which it started.
   */
  confirmed(): number {
    const earliest = this.earliest();
    const isNew = performance.now() - this.#startedAt < CONFIRM_AFTER_MS;
    return isNew && this.#storeTime() === undefined ? -Infinity : earliest;
  }
}
