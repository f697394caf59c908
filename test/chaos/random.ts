import { createHash } from 'node:crypto';

/** Seeded random choices. Each consumer has its own stream, so timing cannot change them. */
export class Random {
  readonly #seed: string;
  #draws = 0;

  constructor(seed: number, consumer: string) {
    this.#seed = `${seed} ${consumer}`;
  }

  /** A whole number from 0 up to, but not including, `limit`. */
  below(limit: number): number {
    const digest = createHash('sha256').update(`${this.#seed} ${this.#draws++}`).digest();
    return digest.readUInt32BE() % limit;
  }

  pick<T>(items: readonly T[]): T {
    return items[this.below(items.length)];
  }

  shuffled<T>(items: readonly T[]): T[] {
    const left = [...items];
    return items.flatMap(() => left.splice(this.below(left.length), 1));
  }
}
