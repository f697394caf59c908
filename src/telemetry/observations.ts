import { LRUCache } from 'lru-cache';
import type { Leader } from '../payloads/leader.ts';
import type { Progress } from '../payloads/worker.ts';
import type { Catalog } from '../pools/catalog.ts';
import { type NodeEntry, NodeRecord } from './node-record.ts';
import { type Bucket, Traffic } from './traffic.ts';
import { DOCTOR, type Sighting } from './visit.ts';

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
  nodes: NodeEntry[];
  waiting: NodeEntry[];
  traffic: Bucket[];
}
export type Topic = keyof Observed;

export function isTopic(name: string): name is Topic {
  const topics: Record<Topic, 0> = { progress: 0, lastUses: 0, nodes: 0, waiting: 0, traffic: 0 };
  return Object.hasOwn(topics, name);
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
  readonly #nodes = new NodeRecord();
  readonly #traffic = new Traffic();
  readonly #lastUses = new LRUCache<string, LastUse>({
    maxSize: TOKENS_REMEMBERED,
    sizeCalculation: () => 1,
  });

  constructor(catalog: Catalog, leader: Pick<Leader, 'worker'>) {
    this.#catalog = catalog;
    this.#leader = leader;
  }

  /** A request that is held open shows at once, and counts when it ends. */
  noteHeld(sighting: Sighting): void {
    this.#nodes.note(sighting, 0);
  }

  /** A doctor is no node, but its use of a token shows: anyone can claim to be one. */
  noteAttempt(sighting: Sighting): void {
    const { tokenId, pool, address, outcome } = sighting;
    if (sighting.userAgent !== DOCTOR) this.#nodes.note(sighting);
    this.#traffic.note(outcome);
    if (tokenId && pool) this.#lastUses.set(tokenId, { tokenId, pool, address, at: Date.now() });
  }

  read<T extends Topic>(topic: T, pool?: string): Observed[T] {
    const wanted = (item: { pool?: string | undefined }): boolean => !pool || item.pool === pool;
    const readers: { [Name in Topic]: () => Observed[Name] } = {
      progress: () => this.#progress(pool),
      lastUses: () => [...this.#lastUses.values()].filter(wanted),
      nodes: () => this.#nodes.entries().filter(wanted),
      waiting: () => this.#nodes.waiting().filter(wanted),
      traffic: () => this.#traffic.buckets(),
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
