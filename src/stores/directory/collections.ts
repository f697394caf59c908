import type { Logger } from 'pino';
import { inBatches } from '../../base/batches.ts';
import { KeyedMutex } from '../../base/keyed-mutex.ts';
import type { Collection, CollectionKind, Collections } from '../../pools/collection.ts';
import { StoredCollection } from '../collection.ts';
import { keepRecords } from './folder-restorer.ts';
import type { StateDirectory } from './state-directory.ts';

const RECORD_FILE = /^([0-9a-f]{32})\.json$/;

/** Keeps each collection in a folder of the state directory, with one file per record. */
export class CollectionFolders implements Collections {
  readonly #state: StateDirectory;
  readonly #log: Logger;
  readonly #mutex = new KeyedMutex();
  readonly #opened = new Map<string, unknown>();

  constructor(state: StateDirectory, log: Logger) {
    this.#state = state;
    this.#log = log;
  }

  open<T>(kind: CollectionKind<T>): Promise<Collection<T>> {
    return this.#mutex.runExclusive(kind.name, async () => {
      if (!this.#opened.has(kind.name)) this.#opened.set(kind.name, await this.#load(kind));
      return this.#opened.get(kind.name) as Collection<T>;
    });
  }

  async #load<T>(kind: CollectionKind<T>): Promise<Collection<T>> {
    const state = this.#state;
    const folder = `collection-${kind.name}`;
    const fileOf = (id: string): string => `${folder}/${id}.json`;
    const read = async (id: string): Promise<void> =>
      collection.observe(id, (await state.read(fileOf(id)))?.toString());

    const update = (id: string, change: () => string | null | undefined): Promise<void> =>
      this.#mutex.runExclusive(fileOf(id), async () => {
        // Only this process writes the file, but an operator may have restored a damaged one.
        if (collection.damage.has(id)) await read(id);
        const text = change();
        if (text === undefined) return;
        await (text === null ? state.remove(fileOf(id)) : state.write(fileOf(id), text));
        collection.observe(id, text ?? undefined);
      });
    const describe = (id: string): string => `${fileOf(id)} in the state directory`;
    const collection: StoredCollection<T> = new StoredCollection(
      kind,
      { describe, update },
      this.#log,
    );

    const ids = (await state.list(folder)).flatMap((file) => RECORD_FILE.exec(file)?.[1] ?? []);
    await inBatches(ids, read);
    keepRecords(state, folder, {
      names: collection.keysById,
      textOf: (id) => collection.textOf(id),
    });
    return collection;
  }
}
