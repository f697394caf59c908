import type { InventoryProgress } from '../machines/progress.ts';
import type { NamespaceOf } from '../pools/namespace-of.ts';
import type { PoolIndex } from '../pools/pool-index.ts';
import type { RenderProgress } from '../render/controller.ts';
import type { BootClient, BootClients } from './boot-clients.ts';
import { DOCTOR_USER_AGENT, type NodeEvent } from './events.ts';
import { boundedCache, type NodeEntry, NodeRecord } from './node-record.ts';
import { type Bucket, Traffic } from './traffic.ts';

/** Only tokens that the store knows are recorded, so invalid ones cannot fill the cache. */
const MAX_LAST_USES = 50_000;

export interface LastUse {
  tokenId: string;
  pool: string;
  at: number;
  address: string;
}

/** What a replica has seen but not stored, by topic. All of it is plain JSON. */
export interface Observed {
  progress: (RenderProgress & { pool: string })[];
  /** Only the leader has an item. */
  inventory: InventoryProgress[];
  lastUses: LastUse[];
  nodes: NodeEntry[];
  waiting: NodeEntry[];
  traffic: Bucket[];
  bootClients: BootClient[];
}
export type Topic = keyof Observed;

export function isTopic(name: string): name is Topic {
  const topics: Record<Topic, 0> = {
    progress: 0,
    inventory: 0,
    lastUses: 0,
    nodes: 0,
    waiting: 0,
    traffic: 0,
    bootClients: 0,
  };
  return Object.hasOwn(topics, name);
}

/** Reads a topic from all replicas, for one pool or all. `partial` is set if one did not reply. */
export type Gather = <T extends Topic>(
  topic: T,
  pool?: string,
) => Promise<{ items: Observed[T]; partial?: true | undefined }>;

/** This replica's in-memory record of nodes, token uses, traffic and render progress. */
export class Observations {
  /** The boot listener sets this, if there is one. */
  bootClients: BootClients | undefined;
  readonly #index: PoolIndex;
  readonly #progressOf: (pool: string) => RenderProgress | undefined;
  readonly #inventoryProgress: () => InventoryProgress | undefined;
  readonly #namespaceOf: NamespaceOf | undefined;
  readonly #nodes = new NodeRecord();
  readonly #traffic = new Traffic();
  readonly #lastUses = boundedCache<LastUse>(MAX_LAST_USES);

  constructor(
    index: PoolIndex,
    progressOf: (pool: string) => RenderProgress | undefined,
    inventoryProgress: () => InventoryProgress | undefined,
    namespaceOf?: NamespaceOf,
  ) {
    this.#index = index;
    this.#progressOf = progressOf;
    this.#inventoryProgress = inventoryProgress;
    this.#namespaceOf = namespaceOf;
  }

  /** Lists the node of a held request at once. The attempt is counted when the request ends. */
  noteHeld(event: NodeEvent): void {
    this.#nodes.note(event, 0);
  }

  /** `pilotlight doctor` is not listed as a node. Its token use is, since anyone can pose as it. */
  noteRequest(event: NodeEvent): void {
    const { tokenId, pool, address, outcome } = event;
    if (event.userAgent !== DOCTOR_USER_AGENT) this.#nodes.note(event);
    this.#traffic.note(outcome, Date.now(), this.#namespaceOf?.(pool));
    if (tokenId && pool) this.#lastUses.set(tokenId, { tokenId, pool, address, at: Date.now() });
  }

  read<T extends Topic>(topic: T, pool?: string): Observed[T] {
    const wanted = (item: { pool?: string | undefined }): boolean => !pool || item.pool === pool;
    const readers: { [Name in Topic]: () => Observed[Name] } = {
      progress: () => this.#progress(pool),
      inventory: () => [this.#inventoryProgress() ?? []].flat(),
      lastUses: () => [...this.#lastUses.values()].filter(wanted),
      nodes: () => this.#nodes.entries().filter(wanted),
      waiting: () => this.#nodes.waiting().filter(wanted),
      traffic: () => this.#traffic.buckets(),
      bootClients: () => this.bootClients?.entries() ?? [],
    };
    return readers[topic]();
  }

  #progress(only: string | undefined): Observed['progress'] {
    const names = only ? [only] : this.#index.pools().map(({ name }) => name);
    return names.flatMap((pool) => {
      const progress = this.#progressOf(pool);
      return progress ? [{ pool, ...progress }] : [];
    });
  }
}
