import type { Logger } from 'pino';
import { PilotlightError } from '../../base/errors.ts';
import { formatSize } from '../../base/size.ts';
import type { Collection, CollectionKind, Collections } from '../../pools/collection.ts';
import { StoredCollection } from '../collection.ts';
import type { SecretCache } from './secret-cache.ts';
import { MAX_SECRET_BYTES, ownSecret, RECORD_KEY, type Secret, textAt } from './secret.ts';

const RECORD_NAME = /^pilotlight-record-([a-z-]+)-([0-9a-f]{32})$/;

export function isRecordName(name: string): boolean {
  return RECORD_NAME.test(name);
}

/** Keeps each record of a collection in a Secret of its own. */
export class CollectionSecrets implements Collections {
  readonly #cache: SecretCache;
  readonly #log: Logger;
  /** The names of the records' Secrets, for the collections that are opened later. */
  readonly #names = new Set<string>();
  readonly #opened = new Map<string, Pick<StoredCollection<unknown>, 'observe'>>();

  constructor(cache: SecretCache, log: Logger) {
    this.#cache = cache;
    this.#log = log;
  }

  /** Takes in any cached Secret that has changed. */
  observe(name: string, secret: Secret | undefined): void {
    const [, kind, id] = RECORD_NAME.exec(name) ?? [];
    if (!kind || !id) return;
    if (secret) this.#names.add(name);
    else this.#names.delete(name);
    this.#opened.get(kind)?.observe(id, secret && (textAt(secret, RECORD_KEY) ?? ''));
  }

  open<T>(kind: CollectionKind<T>): Promise<Collection<T>> {
    if (!this.#opened.has(kind.name)) {
      const prefix = `pilotlight-record-${kind.name}-`;
      const texts = {
        describe: (id: string) => `Secret ${prefix}${id}`,
        update: (id: string, change: () => string | null | undefined) =>
          this.#update(kind, prefix + id, change),
      };
      this.#opened.set(kind.name, new StoredCollection(kind, texts, this.#log));
      for (const name of this.#names) {
        if (RECORD_NAME.exec(name)?.[1] === kind.name) this.observe(name, this.#cache.get(name));
      }
    }
    return Promise.resolve(this.#opened.get(kind.name) as StoredCollection<T>);
  }

  async #update<T>(
    kind: CollectionKind<T>,
    name: string,
    change: () => string | null | undefined,
  ): Promise<void> {
    const cache = this.#cache;
    const wrote = await cache.transact(name, async (secret) => {
      const text = change();
      if (text === undefined) return true;
      if (text === null) {
        if (secret) await cache.delete(secret);
        return true;
      }
      checkSize(kind.name, text);
      const edits = { data: { [RECORD_KEY]: text } };
      if (!secret) return (await cache.create(ownSecret(kind, name, edits))) !== undefined;
      await cache.edit(secret, edits);
      return true;
    });
    if (wrote) return;
    // The name is taken: by another replica's new record, or by one that a finalizer holds.
    if (await cache.read(name)) return this.#update(kind, name, change);
    throw new PilotlightError('Unavailable', `Secret ${name} is being deleted`);
  }
}

function checkSize(kind: string, text: string): void {
  const bytes = Buffer.byteLength(text);
  if (bytes <= MAX_SECRET_BYTES) return;
  const message = `the ${kind} record takes ${formatSize(bytes)}, but a Secret holds only 1 MiB`;
  throw new PilotlightError('BadRequest', message);
}
