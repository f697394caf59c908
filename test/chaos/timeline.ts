/** A span of the monotonic clock. */
export interface Interval {
  from: number;
  until: number;
}

/**
 * The values that something may have had on any replica, over time. A new value is possible from
 * the moment before it is written. The old ones stay possible until every replica shows the new one.
 */
export class Timeline<T> {
  readonly #spans: (Interval & { value: T })[] = [];

  constructor(first: T) {
    this.allow(first);
  }

  get latest(): T {
    return this.#spans[this.#spans.length - 1].value;
  }

  /** Must be called before the write that can bring `value` about. */
  allow(value: T): void {
    this.#spans.push({ value, from: performance.now(), until: Infinity });
  }

  /** Must be called only after every replica was seen to have the latest value. */
  settle(): void {
    const now = performance.now();
    for (const span of this.#spans.slice(0, -1)) span.until = Math.min(span.until, now);
  }

  during({ from, until }: Interval): T[] {
    return this.#spans
      .filter((span) => span.from <= until && from <= span.until)
      .map(({ value }) => value);
  }
}
