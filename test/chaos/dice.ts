import { createHash } from 'node:crypto';

/** Seeded choices. Each user has dice of its own, so that timing cannot change who gets a throw. */
export class Dice {
  readonly #seed: string;
  #throws = 0;

  constructor(seed: number, user: string) {
    this.#seed = `${seed} ${user}`;
  }

  /** A whole number from 0 up to, but not including, `limit`. */
  below(limit: number): number {
    const digest = createHash('sha256').update(`${this.#seed} ${this.#throws++}`).digest();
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
