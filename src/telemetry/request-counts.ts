import type { RequestEvent } from '../nodes/events.ts';
import type { Pool } from '../pools/pool.ts';

export type Sample = [labels: Record<string, string>, value: number];

/** These series start at zero, so that the first request shows as an increase. */
const INITIAL_SERIES = ['served ', 'waiting warming'];
const INITIAL_SERIES_WITHOUT_POOL = ['refused token-unknown', 'refused bad-header'];

/** Request counts in plain maps, which are cheaper per request than labelled counters. */
export class RequestCounts {
  /** By pool name, then by `outcome reason`. Requests of no known pool are under ''. */
  readonly #byPool = new Map<string, Map<string, number>>();
  readonly #nodePoolOf = new Map<string, string>();
  readonly #byNodePool = new Map<string, number>();

  note({ pool = '', nodePool = pool, method, outcome, reason }: RequestEvent): void {
    const counts = this.#byPool.get(pool) ?? new Map<string, number>();
    this.#byPool.set(pool, increment(counts, `${outcome} ${reason ?? ''}`));
    if (!pool || outcome !== 'served' || method !== 'GET') return;
    this.#nodePoolOf.set(pool, nodePool);
    increment(this.#byNodePool, nodePool);
  }

  forget(pool: string): void {
    const nodePool = this.#nodePoolOf.get(pool);
    this.#byPool.delete(pool);
    this.#nodePoolOf.delete(pool);
    if (nodePool === undefined || [...this.#nodePoolOf.values()].includes(nodePool)) return;
    this.#byNodePool.delete(nodePool);
  }

  *byReason(pools: Pool[]): Iterable<Sample> {
    for (const pool of ['', ...pools.map(({ name }) => name)]) {
      const zeroes = (pool ? INITIAL_SERIES : INITIAL_SERIES_WITHOUT_POOL).map(
        (key) => [key, 0] as const,
      );
      for (const [key, count] of new Map([...zeroes, ...(this.#byPool.get(pool) ?? [])])) {
        const [outcome = '', reason = ''] = key.split(' ');
        yield [{ pool, outcome, reason }, count];
      }
    }
  }

  servedByNodePool(): Sample[] {
    return [...this.#byNodePool].map(([nodePool, count]) => [{ nodePool }, count]);
  }
}

function increment(counts: Map<string, number>, key: string): Map<string, number> {
  return counts.set(key, (counts.get(key) ?? 0) + 1);
}
