import { isDeepStrictEqual } from 'node:util';
import type { Logger } from 'pino';
import { PilotlightError } from '../../base/errors.ts';
import { KeyedMutex } from '../../base/keyed-mutex.ts';
import type { PoolIndex } from '../../pools/pool-index.ts';
import type { NodeTokenStore } from '../../pools/store.ts';
import type { NodeToken } from '../../pools/token-records.ts';
import { tokenId } from '../../tokens/token.ts';
import { nodeTokenRecordOf, nodeTokenSchema } from '../records.ts';
import { RecordFolder } from './record-folder.ts';
import type { StateDirectory } from './state-directory.ts';

/** Stores node tokens, one file each, so that spending one costs the same however many there are. */
export class NodeTokenRecords implements NodeTokenStore {
  readonly damage: ReadonlyMap<string, string>;
  readonly #index: PoolIndex;
  readonly #damagedPools: ReadonlyMap<string, string>;
  readonly #files: RecordFolder<NodeToken>;
  readonly #mutex = new KeyedMutex();

  constructor(
    state: StateDirectory,
    index: PoolIndex,
    log: Logger,
    damagedPools: ReadonlyMap<string, string>,
  ) {
    this.#damagedPools = damagedPools;
    this.#index = index;
    this.#files = new RecordFolder<NodeToken>(state, log, {
      kind: 'node-token',
      folder: 'node-tokens',
      schema: nodeTokenSchema,
      nameOf: ({ digest }) => digest,
    });
    this.damage = this.#files.damage;
  }

  async load(): Promise<void> {
    for (const token of await this.#files.readAll()) this.#index.putNodeToken(token);
  }

  /** Reads the damaged records again, in case they were restored. */
  resync(): void {
    for (const digest of this.damage.keys()) {
      const token = this.#files.read(digest);
      if (token) this.#index.putNodeToken(token);
    }
  }

  create(token: NodeToken): Promise<void> {
    return this.#mutex.runExclusive(token.digest, async () => {
      if (this.#index.nodeToken(token.digest) ?? this.damage.has(token.digest)) {
        throw new PilotlightError('Conflict', `token ${tokenId(token.digest)} exists already`);
      }
      await this.#put(token);
    });
  }

  update(
    digest: string,
    change: (token: NodeToken) => NodeToken | undefined,
  ): Promise<NodeToken | undefined> {
    return this.#mutex.runExclusive(digest, async () => {
      const token = this.#index.nodeToken(digest);
      const changed = token && change(token);
      if (changed) await this.#put(changed);
      return changed;
    });
  }

  delete(digest: string): Promise<void> {
    return this.#mutex.runExclusive(digest, async () => {
      const token = this.#index.nodeToken(digest);
      if (!token) return;
      // The tokens of a damaged pool look abandoned, and are needed again once it is restored.
      const damage = this.#damagedPools.get(token.pool);
      if (damage) throw new PilotlightError('Unavailable', damage);
      await this.#files.remove(digest);
      this.#index.removeNodeToken(digest);
    });
  }

  async #put(token: NodeToken): Promise<void> {
    // Only this process can close its claims, and no other reads them, so they stay in memory.
    const [record, before] = [nodeTokenRecordOf(token), this.#index.nodeToken(token.digest)];
    const isStored = before && isDeepStrictEqual(record, nodeTokenRecordOf(before));
    if (!isStored) await this.#files.write(record);
    this.#index.putNodeToken(token);
  }
}
