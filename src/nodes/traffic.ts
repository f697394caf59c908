import type { Decision } from '../delivery/decision.ts';

export const BUCKET_MS = 15_000;
const BUCKETS = 60;

/** The requests that ended in one interval, by outcome. */
export interface Bucket extends Record<Decision['outcome'], number> {
  startedAt: number;
  /** Set if pools have namespaces. The bucket then counts only the requests of this one. */
  namespace?: string | undefined;
}

/** The last quarter of an hour of requests. Buckets begin at the same times on every replica. */
export class Traffic {
  readonly #ring: { number: number; byNamespace: Map<string | undefined, Bucket> }[] = [];

  note(outcome: Decision['outcome'], now = Date.now(), namespace?: string): void {
    const number = Math.floor(now / BUCKET_MS);
    let interval = this.#ring[number % BUCKETS];
    if (interval?.number !== number) {
      interval = { number, byNamespace: new Map() };
      this.#ring[number % BUCKETS] = interval;
    }
    let bucket = interval.byNamespace.get(namespace);
    if (!bucket) {
      bucket = { ...emptyBucket(number), namespace };
      interval.byNamespace.set(namespace, bucket);
    }
    bucket[outcome]++;
  }

  /** Returns the buckets unordered, and without the empty ones. */
  buckets(): Bucket[] {
    return this.#ring.flatMap(({ byNamespace }) => [...byNamespace.values()]);
  }
}

/** Sums the replicas' buckets into a series without gaps that ends now. */
export function recentTraffic(buckets: Bucket[], now = Date.now()): Bucket[] {
  const first = Math.floor(now / BUCKET_MS) - BUCKETS + 1;
  const series = Array.from({ length: BUCKETS }, (_, index) => emptyBucket(first + index));
  for (const { startedAt, served, waiting, refused } of buckets) {
    const sum = series[startedAt / BUCKET_MS - first];
    if (!sum) continue;
    sum.served += served;
    sum.waiting += waiting;
    sum.refused += refused;
  }
  return series;
}

function emptyBucket(number: number): Bucket {
  return { startedAt: number * BUCKET_MS, served: 0, waiting: 0, refused: 0 };
}
