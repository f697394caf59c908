import { LRUCache } from 'lru-cache';
import type { BodyResult } from './variants.ts';

export const ENTRY_OVERHEAD_BYTES = 512;

/** A cache hit is not a promise, so that the request can skip its deadline timer. */
export type CachedBody = BodyResult | Promise<BodyResult>;

/** An LRU cache of response bodies, bounded in bytes. Concurrent misses share one build. */
export class BodyCache extends LRUCache<string, BodyResult> {
  readonly #building = new Map<string, Promise<BodyResult>>();

  constructor(maxSize: number, ttl?: number) {
    const sizeCalculation = (body: BodyResult): number =>
      ENTRY_OVERHEAD_BYTES + ('bytes' in body ? body.bytes.length : 0);
    super({ maxSize, sizeCalculation, ttl, ttlAutopurge: true });
  }

  getOrBuild(key: string, build: () => Promise<BodyResult>): CachedBody {
    const known = this.get(key) ?? this.#building.get(key);
    if (known) return known;
    const building = build()
      .then((body) => (this.set(key, body), body))
      .finally(() => this.#building.delete(key));
    this.#building.set(key, building);
    return building;
  }
}
