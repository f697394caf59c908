import type { Logger } from 'pino';
import { messageOf } from '../base/errors.ts';
import { pause } from '../base/wait.ts';
import { payloadsToKeep } from '../pools/pool.ts';
import type { PayloadStore, Store } from '../pools/store.ts';

type GcStore = Pick<Store, 'index' | 'payloads' | 'sync'>;

/** Stored bytes, and the digests among them that must be kept. */
export interface BlobSet {
  stored: PayloadStore;
  needed: () => Set<string>;
}

/** In this time every replica moves on to the new payload, and undoing an edit needs no render. */
const KEEP_UNNEEDED_MS = 10 * 60_000;
const SWEEP_EVERY_MS = 30_000;

/** Removes the stored payloads, or blobs, that nothing has pointed at for ten minutes. */
export class PayloadGc {
  readonly #store: GcStore;
  readonly #log: Logger;
  readonly #blobs: BlobSet | undefined;
  #unneededSince = new Map<string, number>();

  /** With `blobs`, it collects those in place of the payloads. */
  constructor(store: GcStore, log: Logger, blobs?: BlobSet) {
    this.#store = store;
    this.#log = log;
    this.#blobs = blobs;
  }

  async run(signal: AbortSignal): Promise<void> {
    const { index } = this.#store;
    index.subscribe((name) => {
      for (const digest of payloadsToKeep(index.pool(name))) this.#unneededSince.delete(digest);
    }, signal);
    while (!signal.aborted) {
      await this.sweep(performance.now()).catch((error: unknown) => {
        this.#log.debug({ cause: messageOf(error) }, 'payloads not swept');
      });
      await pause(SWEEP_EVERY_MS, signal);
    }
  }

  /** `now` is a reading of the monotonic clock. */
  async sweep(now: number): Promise<void> {
    const set = this.#blobs ?? payloadsOf(this.#store);
    const stored = await set.stored.list();
    const needed = set.needed();
    const unneeded = stored.filter((digest) => !needed.has(digest));
    const known = this.#unneededSince;
    this.#unneededSince = new Map(unneeded.map((digest) => [digest, known.get(digest) ?? now]));

    for (const [digest, since] of this.#unneededSince) {
      if (now - since < KEEP_UNNEEDED_MS) continue;
      if (!(await dropIfUnneeded(this.#store, digest, set))) continue;
      this.#log.info({ digest }, this.#blobs ? 'blob removed' : 'payload removed');
    }
  }
}

/** Deletes a payload unless a pool keeps it. If the index cannot be synced, nothing is deleted. */
export async function dropIfUnneeded(
  store: GcStore,
  digest: string,
  { stored, needed }: BlobSet = payloadsOf(store),
): Promise<boolean> {
  await store.sync();
  if (needed().has(digest)) return false;
  await stored.delete(digest);
  return true;
}

function payloadsOf({ index, payloads }: GcStore): BlobSet {
  return { stored: payloads, needed: () => new Set(index.pools().flatMap(payloadsToKeep)) };
}
