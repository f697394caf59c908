import { LRUCache } from 'lru-cache';
import type { Leader } from '../payloads/leader.ts';
import type { Progress } from '../payloads/worker.ts';
import type { Catalog } from '../pools/catalog.ts';
import type { Visit } from './visit.ts';

/** Only tokens that the store knows are noted, so junk cannot fill this. */
const TOKENS_REMEMBERED = 50_000;

export interface LastUse {
  tokenId: string;
  pool: string;
  at: number;
  address: string;
}

/** What a replica has seen but not stored, by topic. All of it is plain JSON. */
export interface Observed {
  progress: (Progress & { pool: string })[];
  lastUses: LastUse[];
}
export type Topic = keyof Observed;

export function isTopic(name: string): name is Topic {
  return Object.hasOwn({ progress: 0, lastUses: 0 } satisfies Record<Topic, 0>, name);
}

/** One topic from every replica, for one pool or all. `partial` if a replica did not reply. */
export type Gather = <T extends Topic>(
  topic: T,
  pool?: string,
) => Promise<{ items: Observed[T]; partial?: true | undefined }>;

/** What this process has seen. */
export class Observations {
  readonly #catalog: Catalog;
  readonly #leader: Pick<Leader, 'worker'>;
  readonly #lastUses = new LRUCache<string, LastUse>({
    maxSize: TOKENS_REMEMBERED,
    sizeCalculation: () => 1,
  });

  constructor(catalog: Catalog, leader: Pick<Leader, 'worker'>) {
    this.#catalog = catalog;
    this.#leader = leader;
  }

  noteVisit({ tokenId, pool, address }: Visit): void {
    if (tokenId && pool) this.#lastUses.set(tokenId, { tokenId, pool, address, at: Date.now() });
  }

  read<T extends Topic>(topic: T, pool?: string): Observed[T] {
    const readers: { [Name in Topic]: () => Observed[Name] } = {
      progress: () => this.#progress(pool),
      lastUses: () => [...this.#lastUses.values()].filter((use) => !pool || use.pool === pool),
    };
    return readers[topic]();
  }

  #progress(only: string | undefined): Observed['progress'] {
    const names = only ? [only] : this.#catalog.pools().map(({ name }) => name);
    return names.flatMap((pool) => {
      const progress = this.#leader.worker?.progress(pool);
      return progress ? [{ pool, ...progress }] : [];
    });
  }
}
