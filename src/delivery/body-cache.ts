import { LRUCache } from 'lru-cache';

export const ENTRY_OVERHEAD_BYTES = 512;

/** A cache hit is not a promise, so that the request can skip its deadline timer. */
export type Cached<T> = T | Promise<T>;

/** What an entry holds in memory: its `size` if it states one, or else its `bytes`. */
interface Sized {
  size?: number;
  bytes?: Uint8Array;
}

/**
 * An LRU cache of response bodies and their parts, bounded in bytes. Concurrent misses share one
 * build. A key must always be used for the same type.
 */
export class BodyCache extends LRUCache<string, object> {
  readonly #building = new Map<string, Promise<object>>();

  constructor(maxSize: number, ttl?: number) {
    const sizeCalculation = ({ size, bytes }: Sized): number =>
      ENTRY_OVERHEAD_BYTES + (size ?? bytes?.length ?? 0);
    super({ maxSize, sizeCalculation, ttl, ttlAutopurge: true });
  }

  getOrBuild<T extends object>(key: string, build: () => Promise<T>): Cached<T> {
    const known = this.get(key) ?? this.#building.get(key);
    if (known) return known as Cached<T>;
    const building = build()
      .then((body) => (this.set(key, body), body))
      .finally(() => this.#building.delete(key));
    this.#building.set(key, building);
    return building;
  }
}
