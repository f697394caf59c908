import type { Decision } from '../delivery/decision.ts';

export const BUCKET_MS = 15_000;
const BUCKETS = 60;

/** The requests that ended in one interval, by outcome. */
export type Bucket = { startedAt: number } & Record<Decision['outcome'], number>;

/** The last quarter of an hour of requests. Buckets begin at the same times on every replica. */
export class Traffic {
  readonly #ring: Bucket[] = [];

  note(outcome: Decision['outcome'], now = Date.now()): void {
    const number = Math.floor(now / BUCKET_MS);
    const known = this.#ring[number % BUCKETS];
    const bucket = known?.startedAt === number * BUCKET_MS ? known : emptyBucket(number);
    this.#ring[number % BUCKETS] = bucket;
    bucket[outcome]++;
  }

  /** Returns the buckets unordered, and without the empty ones. */
  buckets(): Bucket[] {
    return this.#ring.filter(Boolean);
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
