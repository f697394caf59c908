import { posix } from 'node:path';
import { compareText } from '../../base/compare.ts';
import { overLimit } from '../../base/size.ts';
import type { LocalFile, Unreadable } from '../../ignition/butane/local-files.ts';
import type { ConfigFile } from '../../ignition/folder.ts';
import { MAX_CONFIG_BYTES, MAX_POOL_BYTES } from '../../ignition/limits.ts';
import type { FolderEntry, FolderSettings, PoolReader } from '../pool-reader.ts';
import type { IncludeRef } from './spec.ts';

/** The name that `spec.config` has as a file, and so in findings. */
export const INLINE_CONFIG = 'spec.config';
/** The files directory of `spec.config`. It is empty, so `local` looks in the included objects. */
const INLINE_FILES_DIR = 'spec';

export const NO_SUCH_KEY = 'is not a key of any object that the pool includes';
const NO_SUBFOLDERS = 'a ConfigMap or Secret holds no folders';

export interface IncludedObject extends IncludeRef {
  files: Map<string, Uint8Array>;
}

/** Names an object as kubectl does, such as `configmap/base`. Its keys are the files below that. */
export function folderOf({ kind, name }: IncludeRef): string {
  return `${kind.toLowerCase()}/${name}`;
}

/**
 * Presents each included object as a folder, and `spec.config` as a file. No message repeats a path
 * that was not found, since that may be text from a Secret.
 */
export class ObjectReader implements PoolReader {
  /** The files that have been read, as configs or to be embedded. */
  readonly read = new Set<string>();
  /** What a `pool.yaml` would say in order to merge the objects in order, and `spec.config` last. */
  readonly layout: FolderSettings;
  readonly inspect: PoolReader['inspect'];
  readonly #objects: Map<string, IncludedObject>;
  readonly #files = new Map<string, Uint8Array>();
  readonly #secrets = new Set<Uint8Array>();
  #bytesRead = 0;

  constructor(
    objects: IncludedObject[],
    config: string | undefined,
    inspect: PoolReader['inspect'],
  ) {
    this.inspect = inspect;
    this.#objects = new Map(objects.map((object) => [folderOf(object), object]));
    for (const [folder, { kind, files }] of this.#objects) {
      for (const [key, bytes] of files) {
        this.#files.set(`${folder}/${key}`, bytes);
        if (kind === 'Secret') this.#secrets.add(bytes);
      }
    }
    const include = [...this.#objects.keys()];
    if (config?.trim()) {
      this.#files.set(INLINE_CONFIG, Buffer.from(config));
      include.push(INLINE_CONFIG);
    }
    this.layout = { include, filesDir: INLINE_FILES_DIR };
  }

  find(path: string): Promise<FolderEntry> {
    const isFolder = this.#objects.has(path) || path === INLINE_FILES_DIR;
    return isFolder || this.#files.has(path)
      ? Promise.resolve({ name: path, isFolder })
      : Promise.reject(new Error(`is not a key of this object, and ${NO_SUBFOLDERS}`));
  }

  list(folder: string): Promise<FolderEntry[]> {
    const keys = [...(this.#objects.get(folder)?.files.keys() ?? [])].sort(compareText);
    return Promise.resolve(keys.map((name) => ({ name, isFolder: false })));
  }

  settings(): Promise<FolderSettings> {
    return Promise.resolve({ filesDir: '.' });
  }

  config(name: string): Promise<ConfigFile> {
    return Promise.resolve().then(() => this.markSecret({ name, bytes: this.#take(name) }));
  }

  /** A key of the config's own object comes first, and then the last other object that has it. */
  localName(path: string): string {
    if (this.#files.has(path)) return path;
    const key = posix.basename(path);
    const holders = this.#isKey(path) ? [...this.#objects.keys()] : [];
    return (
      holders.map((folder) => `${folder}/${key}`).findLast((one) => this.#files.has(one)) ?? path
    );
  }

  localFile(path: string): Promise<LocalFile | Unreadable> {
    return Promise.resolve(this.localName(path)).then((name) => {
      if (this.#files.has(name)) return { kind: 'file', bytes: this.#take(name), mode: 0 };
      const reason = this.#isKey(path)
        ? NO_SUCH_KEY
        : `is in a subfolder, and ${NO_SUBFOLDERS}; name a key alone`;
      return { kind: 'unreadable', reason };
    });
  }

  localTree(): Promise<Unreadable> {
    const reason = `cannot be read, as ${NO_SUBFOLDERS}; list each key under storage.files`;
    return Promise.resolve({ kind: 'unreadable', reason });
  }

  /** Marks a file that is a Secret's key, or that embeds one, which may be a config in turn. */
  markSecret(file: ConfigFile): ConfigFile {
    const parts = [file, ...(file.local?.files.values() ?? [])];
    const isSecret = parts.some((part) => 'bytes' in part && this.#secrets.has(part.bytes));
    return isSecret ? { ...file, isSecret } : file;
  }

  #isKey(path: string): boolean {
    const folder = posix.dirname(path);
    return this.#objects.has(folder) || folder === INLINE_FILES_DIR;
  }

  /** A file that is asked for twice is counted once. */
  #take(name: string): Uint8Array {
    const bytes = this.#files.get(name) ?? new Uint8Array();
    if (!this.read.has(name)) this.#bytesRead += bytes.length;
    this.read.add(name);
    if (bytes.length > MAX_CONFIG_BYTES) {
      throw new Error(`${name}: ${overLimit(bytes.length, MAX_CONFIG_BYTES)}`);
    }
    if (this.#bytesRead > MAX_POOL_BYTES) {
      const excess = overLimit(this.#bytesRead, MAX_POOL_BYTES);
      throw new Error(`${name}: takes the pool's files to ${excess}`);
    }
    return bytes;
  }
}
