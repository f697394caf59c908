import { randomUUID } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import type { Logger } from 'pino';
import * as z from 'zod';
import { messageOf, PilotlightError } from '../../base/errors.ts';
import { KeyedMutex } from '../../base/keyed-mutex.ts';
import type { PoolIndex } from '../../pools/pool-index.ts';
import { type Pool, type PoolRecord, poolRecordSchema } from '../../pools/pool.ts';
import { rendererOf, RENDERERS, type Source } from '../../pools/source.ts';
import type { PoolStore } from '../../pools/store.ts';
import { newKeyring } from '../../tokens/keyring.ts';
import { recordOf } from '../records.ts';
import { RecordFolder } from './record-folder.ts';
import type { StateDirectory } from './state-directory.ts';

const schema = poolRecordSchema.extend({
  name: z.string(),
  uid: z.string().min(1),
  /** The renderer is stored so that status can name it while the pool's folder is missing. */
  renderer: z.enum(RENDERERS),
});
type StoredPool = z.infer<typeof schema>;

/** Joins what the pool folders define with what is stored for them, and keeps the index current. */
export class PoolRecords implements PoolStore {
  readonly damage: ReadonlyMap<string, string>;
  readonly #index: PoolIndex;
  readonly #log: Logger;
  readonly #onDeleted: (pool: Pool) => Promise<void>;
  readonly #files: RecordFolder<StoredPool>;
  readonly #mutex = new KeyedMutex();
  readonly #stored = new Map<string, StoredPool>();
  /** The source of each pool whose folder exists. */
  readonly #sources = new Map<string, Source>();
  /** Pools that have a folder and wait for their first record. */
  readonly #unstored = new Set<string>();

  constructor(
    state: StateDirectory,
    index: PoolIndex,
    log: Logger,
    onDeleted: (pool: Pool) => Promise<void>,
  ) {
    this.#onDeleted = onDeleted;
    this.#index = index;
    this.#log = log;
    this.#files = new RecordFolder(state, log, {
      kind: 'pool',
      folder: 'records',
      schema,
      nameOf: ({ name }) => name,
    });
    this.damage = this.#files.damage;
  }

  /** Reads the records, and gives their names. A pool enters the index at its first `setSource`. */
  async load(): Promise<string[]> {
    for (const stored of await this.#files.readAll()) this.#stored.set(stored.name, stored);
    return [...this.#stored.keys(), ...this.damage.keys()];
  }

  /** `source` is undefined if the pool has no folder. Never rejects. */
  setSource(name: string, source: Source | undefined): Promise<void> {
    return this.#mutex.runExclusive(name, async () => {
      if (source) this.#sources.set(name, source);
      else this.#sources.delete(name);
      await this.#updateIndex(name);
    });
  }

  /** Retries the pools whose record is damaged or could not be written. Never rejects. */
  async resync(): Promise<void> {
    for (const name of [...this.damage.keys(), ...this.#unstored]) {
      await this.#mutex.runExclusive(name, async () => {
        const stored = this.damage.has(name) && this.#files.read(name);
        if (stored) this.#stored.set(name, stored);
        if (!this.damage.has(name)) await this.#updateIndex(name);
      });
    }
  }

  update(name: string, change: (pool: Pool) => Partial<PoolRecord> | undefined): Promise<Pool> {
    return this.#mutex.runExclusive(name, async () => {
      const pool = this.#index.pool(name);
      if (!pool) throw new PilotlightError('NotFound', `there is no pool named ${name}`);
      const changes = change(pool);
      if (!changes) return pool;
      const updated = { ...pool, ...recordOf({ ...pool, ...changes }) };
      const damage = this.damage.get(name);
      if (damage) {
        // Only `failure` may change, and only in memory: status needs it, and a restart recomputes it.
        const rest = recordOf({ ...updated, failure: pool.failure });
        if (!isDeepStrictEqual(rest, recordOf(pool)))
          throw new PilotlightError('Unavailable', damage);
      } else await this.#store(updated);
      this.#index.putPool(updated);
      return updated;
    });
  }

  /** If the pool's folder is still there, a new pool takes the name at the next `resync`. */
  delete(name: string, condition: (pool: Pool) => boolean): Promise<boolean> {
    return this.#mutex.runExclusive(name, async () => {
      const pool = this.#index.pool(name);
      if (!pool || !condition(pool)) return false;
      await this.#files.remove(name);
      this.#stored.delete(name);
      if (this.#sources.has(name)) this.#unstored.add(name);
      this.#index.removePool(name);
      await this.#onDeleted(pool);
      return true;
    });
  }

  /** Updates the pool's entry in the index. A new pool first gets a record with a token. */
  async #updateIndex(name: string): Promise<void> {
    const source = this.#sources.get(name);
    if (source && !this.#stored.has(name) && !this.damage.has(name))
      await this.#create(name, source);
    else this.#unstored.delete(name);
    const pool = this.#poolOf(name, source);
    if (pool) this.#index.putPool(pool);
    else this.#index.removePool(name);
  }

  async #create(name: string, source: Source): Promise<void> {
    try {
      await this.#store({ name, uid: randomUUID(), source, keyring: newKeyring(Date.now()) });
      this.#unstored.delete(name);
    } catch (error) {
      if (this.#unstored.has(name)) return;
      this.#unstored.add(name);
      this.#log.error({ pool: name, cause: messageOf(error) }, 'new pool cannot be stored yet');
    }
  }

  async #store(pool: Pool): Promise<void> {
    const { name, uid, source } = pool;
    const stored = { name, uid, renderer: rendererOf(source), ...recordOf(pool) };
    await this.#files.write(stored);
    this.#stored.set(name, stored);
  }

  #poolOf(name: string, source: Source | undefined): Pool | undefined {
    const stored = this.#stored.get(name);
    const known = source ?? this.#index.pool(name)?.source;
    const renderer = known ? rendererOf(known) : (stored?.renderer ?? 'merge');
    const missing: Source = { kind: 'missing', renderer };
    if (stored) return { name, uid: stored.uid, source: source ?? missing, ...recordOf(stored) };

    const message = this.damage.get(name);
    if (!message) return undefined;
    return {
      name,
      uid: 'damaged',
      source: source ? { kind: 'invalid', renderer, message } : missing,
      keyring: { previous: [] },
      tokenProblem: message,
    };
  }
}
