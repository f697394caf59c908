import { randomUUID } from 'node:crypto';
import * as z from 'zod';
import { PilotlightError } from '../../../base/errors.ts';
import type { Collection, CollectionKind, Collections } from '../../../pools/collection.ts';
import type { PoolIndex } from '../../../pools/pool-index.ts';
import { type Pool, type PoolRecord, poolRecordSchema } from '../../../pools/pool.ts';
import type { PoolStore } from '../../../pools/store.ts';
import { newKeyring } from '../../../tokens/keyring.ts';
import { recordOf } from '../../records.ts';

const schema = poolRecordSchema.extend({ uid: z.string().min(1) });
type StoredPool = z.output<typeof schema>;

/** The record is keyed by the pool's name, and its `uid` is our own, so it outlasts the object. */
export const IGNITION_POOLS: CollectionKind<StoredPool> = {
  name: 'ignition-pool',
  format: 1,
  schema,
};

/** The part of a pool that its IgnitionPool decides. */
export type Definition = Pick<Pool, 'source' | 'rotateEveryMs' | 'userDataSecret'>;

export interface RecordsOptions {
  index: PoolIndex;
  collections: Collections;
  closing: AbortSignal;
  definitionOf: (name: string) => Definition;
  /** Called when a record takes a name or frees it, since a token Secret may want that name too. */
  onNameChange: (name: string) => void;
  onDeleted: (pool: Pool) => Promise<void>;
}

/** Keeps the tokens and results of IgnitionPools in the server's namespace, and in the index. */
export class IgnitionPoolRecords implements PoolStore {
  readonly #options: RecordsOptions;
  #collection: Collection<StoredPool> | undefined;

  constructor(options: RecordsOptions) {
    this.#options = options;
  }

  async open(): Promise<void> {
    const { collections, closing } = this.#options;
    this.#collection = await collections.open(IGNITION_POOLS);
    this.#collection.subscribe((name, before) => this.#observe(name, before), closing);
    for (const name of this.names()) this.#observe(name, undefined);
  }

  get damage(): ReadonlyMap<string, string> {
    return this.#collection?.damage ?? new Map();
  }

  has(name: string): boolean {
    return this.#collection?.records.has(name) ?? false;
  }

  names(): string[] {
    return [...(this.#collection?.records.keys() ?? [])];
  }

  /** Puts the pool into the index with the definition that it has now. */
  updateIndex(name: string): void {
    const stored = this.#collection?.records.get(name);
    if (stored) this.#options.index.putPool(this.#poolOf(name, stored));
  }

  /** Gives a pool a record with its first token, unless another replica has done so. */
  async create(name: string): Promise<void> {
    await this.#collection?.update(name, (stored) =>
      stored ? undefined : { uid: randomUUID(), keyring: newKeyring(Date.now()) },
    );
  }

  async update(
    name: string,
    change: (pool: Pool) => Partial<PoolRecord> | undefined,
  ): Promise<Pool> {
    const after = await this.#collection?.update(name, (stored) => {
      const changes = stored && change(this.#poolOf(name, stored));
      return changes && { uid: stored.uid, ...recordOf({ ...stored, ...changes }) };
    });
    if (after) return this.#poolOf(name, after);
    throw new PilotlightError('NotFound', `there is no pool ${JSON.stringify(name)}`);
  }

  async delete(name: string, condition: (pool: Pool) => boolean): Promise<boolean> {
    let deleted: Pool | undefined;
    await this.#collection?.update(name, (stored) => {
      const pool = stored && this.#poolOf(name, stored);
      deleted = pool && condition(pool) ? pool : undefined;
      return deleted && null;
    });
    if (deleted) await this.#options.onDeleted(deleted);
    return deleted !== undefined;
  }

  #observe(name: string, before: StoredPool | undefined): void {
    const { index, onNameChange } = this.#options;
    const exists = this.has(name);
    if (!exists) index.removePool(name);
    if (!exists || !before) onNameChange(name);
    this.updateIndex(name);
  }

  #poolOf(name: string, stored: StoredPool): Pool {
    const definition = this.#options.definitionOf(name);
    return { name, uid: stored.uid, ...recordOf(stored), ...definition, isIgnitionPool: true };
  }
}
