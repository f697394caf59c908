import { isDeepStrictEqual } from 'node:util';
import type { Logger } from 'pino';
import * as z from 'zod';
import { digestOf } from '../base/digest.ts';
import { messageOf } from '../base/errors.ts';
import { KeyedMutex } from '../base/keyed-mutex.ts';
import { WorkQueue } from '../base/work-queue.ts';
import type { Collection, CollectionKind } from '../pools/collection.ts';
import type { Machine } from '../pools/machine.ts';
import type { Store } from '../pools/store.ts';
import { summarizeProblems } from './checks.ts';

const KEY = 'current';
const recordSchema = z.strictObject({ digest: z.string().optional(), errors: z.array(z.string()) });
export type InventoryRecord = z.output<typeof recordSchema>;

/** The one record points at a blob of `InventoryInForce`, which its format covers too. */
export const INVENTORY: CollectionKind<InventoryRecord> = {
  name: 'inventory',
  format: 1,
  schema: recordSchema,
};

export interface InventoryInForce {
  machines: Machine[];
  /** The machines that keep an earlier row, each with why its row in the file was rejected. */
  rejected: [name: string, why: string][];
}

/** The inventory that is in force. The leader writes it, and every replica follows it. */
export class StoredInventory {
  /** Says, by machine, why its row in the file is not the one in force. */
  rejected: ReadonlyMap<string, string> = new Map();
  readonly #store: Pick<Store, 'index' | 'blobs'>;
  readonly #collection: Collection<InventoryRecord>;
  readonly #mutex = new KeyedMutex();
  #loadedDigest: string | undefined;

  constructor(store: Pick<Store, 'index' | 'blobs'>, collection: Collection<InventoryRecord>) {
    this.#store = store;
    this.#collection = collection;
  }

  /** The digest of the blob that is in force. Undefined if there has never been an inventory. */
  get digest(): string | undefined {
    return this.#collection.records.get(KEY)?.digest;
  }

  /** Says why the file as a whole is not in force. */
  get errors(): string[] {
    return [...this.#collection.damage.values(), ...this.#storedErrors];
  }

  /** Sums up `errors` and `rejected`. Returns undefined if the file is in force as it is. */
  problems(): string[] | undefined {
    const rows = [...this.rejected.values()];
    const lines = [
      ...this.errors,
      ...(rows.length > 0 ? [summarizeProblems(rows, 'rejected row')] : []),
    ];
    return lines.length > 0 ? lines : undefined;
  }

  get #storedErrors(): string[] {
    return this.#collection.records.get(KEY)?.errors ?? [];
  }

  /** Loads each inventory that the leader stores, until `signal` aborts. */
  follow(log: Logger, signal: AbortSignal): Promise<void> {
    const queue = new WorkQueue(signal);
    this.#collection.subscribe(() => queue.add(KEY), signal);
    queue.add(KEY);
    const onFirstFailure = (_key: string, error: unknown): void =>
      log.error({ cause: messageOf(error) }, 'stored inventory not read; retrying');
    return queue.reconcile({ concurrency: 1, maxDelayMs: 5000, onFirstFailure }, () => this.load());
  }

  /** Brings the index up to the record. Rejects with `PayloadLost` if the blob is gone. */
  load(): Promise<void> {
    return this.#mutex.runExclusive(KEY, async () => {
      const { digest } = this;
      if (digest === undefined || digest === this.#loadedDigest) return;
      const blob = await this.#store.blobs.read(digest);
      this.#apply(digest, JSON.parse(blob.toString()) as InventoryInForce);
    });
  }

  /** Stores an inventory and puts it in force. Resolves to whether it differs from the last. */
  put(inventory: InventoryInForce): Promise<boolean> {
    return this.#mutex.runExclusive(KEY, async () => {
      const blob = encode(inventory);
      const digest = digestOf(blob);
      const isNew = digest !== this.#loadedDigest || digest !== this.digest;
      if (isNew) await this.#store.blobs.put(digest, blob);
      if (isNew || this.#storedErrors.length > 0) {
        await this.#collection.update(KEY, () => ({ digest, errors: [] }));
      }
      if (isNew) this.#apply(digest, inventory);
      return isNew;
    });
  }

  /** Stores the inventory that is in force again, if its blob is gone. */
  restore(): Promise<void> {
    return this.#mutex.runExclusive(KEY, async () => {
      const { blobs, index } = this.#store;
      const digest = this.#loadedDigest;
      if (digest === undefined || (await blobs.list()).includes(digest)) return;
      const blob = encode({ machines: index.machines.all(), rejected: [...this.rejected] });
      if (digestOf(blob) === digest) await blobs.put(digest, blob);
    });
  }

  /** Stores why the file is not in force. Resolves to whether that is news. */
  async putErrors(errors: string[]): Promise<boolean> {
    if (isDeepStrictEqual(errors, this.#storedErrors)) return false;
    await this.#collection.update(KEY, (record) => ({ ...record, errors }));
    return true;
  }

  #apply(digest: string, { machines, rejected }: InventoryInForce): void {
    this.#loadedDigest = digest;
    this.rejected = new Map(rejected);
    this.#store.index.machines.replace(machines);
  }
}

function encode({ machines, rejected }: InventoryInForce): Buffer {
  return Buffer.from(JSON.stringify({ machines, rejected }));
}
