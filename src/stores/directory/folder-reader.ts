import { X509Certificate } from 'node:crypto';
import { posix, relative } from 'node:path';
import type { LocalFile, LocalTree, Unreadable } from '../../ignition/butane/local-files.ts';
import { belongsToPool, type ConfigFile, SETTINGS_FILE } from '../../ignition/folder.ts';
import type { Inspection } from '../../ignition/inspect.ts';
import { decodeText } from '../../ignition/text.ts';
import type { FolderEntry, FolderSettings, PoolReader } from '../../pools/pool-reader.ts';
import { readLocalFile, readLocalTree } from './local-tree.ts';
import { FileError, type Found, type PoolFiles } from './pool-files.ts';
import { parsePoolSettings, type PoolSettings } from './pool-settings.ts';

export type Inspect = (file: ConfigFile) => Inspection | Promise<Inspection>;

/** Reads the folders, configs and settings of one pool from the disk. */
export class FolderReader implements PoolReader {
  readonly #files: PoolFiles;
  readonly #inspect: Inspect;
  readonly #listings = new Map<string, FolderEntry[]>();

  constructor(files: PoolFiles, inspect: Inspect) {
    this.#files = files;
    this.#inspect = inspect;
  }

  async find(path: string): Promise<FolderEntry> {
    const { real, stats } = await this.#find(path);
    if (stats.isDirectory())
      return { name: relative(this.#files.dir, real) || '.', isFolder: true };
    // A symlink to a file keeps its own name, which gives the file's format and its place in order.
    const folder = await this.#files.find(posix.dirname(path), { anywhere: true });
    const name = posix.join(relative(this.#files.dir, folder.real), posix.basename(path));
    return { name, isFolder: false };
  }

  async list(path: string): Promise<FolderEntry[]> {
    const known = this.#listings.get(path);
    if (known) return known;
    const folder = await this.#find(path);
    const entries: FolderEntry[] = [];
    for (const entry of await this.#files.list(folder)) {
      const isFolder = entry.isSymbolicLink()
        ? await this.#files.leadsToFolder(folder, entry.name)
        : entry.isDirectory();
      entries.push({ name: entry.name, isFolder });
    }
    this.#listings.set(path, entries);
    return entries;
  }

  /** Reads a folder's `pool.yaml`, which is optional. */
  async poolSettings(folder: string): Promise<PoolSettings> {
    const names = (await this.list(folder)).map(({ name }) => name);
    const misnamed = names.find((name) => name !== SETTINGS_FILE && /^pool\.ya?ml$/i.test(name));
    if (misnamed) {
      const cause = `a pool's settings must be named ${SETTINGS_FILE}`;
      throw new FileError(posix.join(folder, misnamed), cause);
    }
    if (!names.includes(SETTINGS_FILE)) return { kind: 'merge' };
    return parsePoolSettings(await this.#text(await this.#find(posix.join(folder, SETTINGS_FILE))));
  }

  /** Whether the pool has a `pool.yaml` with any text in it. */
  async hasSettings(): Promise<boolean> {
    if (!(await this.list('.')).some(({ name }) => name === SETTINGS_FILE)) return false;
    return (await this.#text(await this.#find(SETTINGS_FILE))).trim() !== '';
  }

  async settings(folder: string): Promise<FolderSettings> {
    const settings = await this.poolSettings(folder);
    if (settings.kind === 'merge') return settings;
    if (settings.kind === 'invalid') throw new Error(`${folder}/${settings.message}`);
    throw new FileError(folder, 'a pool with a url cannot be included');
  }

  async config(name: string): Promise<ConfigFile> {
    const found = await this.#find(name);
    return { name, bytes: await this.#files.read(found), modifiedAtMs: found.stats.mtimeMs };
  }

  localFile(path: string): Promise<LocalFile | Unreadable> {
    return readLocalFile(this.#files, path);
  }

  localTree(path: string): Promise<LocalTree | Unreadable> {
    return readLocalTree(this.#files, path);
  }

  async inspect({ name, bytes }: ConfigFile): Promise<Inspection> {
    return this.#inspect({ name, bytes });
  }

  async certificates(name: string): Promise<string> {
    const pem = await this.#text(await this.#files.find(name, { anywhere: true }));
    try {
      new X509Certificate(pem);
      return pem;
    } catch {
      throw new FileError(name, 'holds no PEM certificate');
    }
  }

  /** The pool's folder, and the configs directly in it, may be symlinks to anywhere. */
  #find(path: string): Promise<Found> {
    const isOwn = !path.includes('/') && (belongsToPool(path) || path === SETTINGS_FILE);
    return this.#files.find(path, { anywhere: path === '.' || isOwn }).then((found) => {
      const isLinkedFolder = isOwn && found.stats.isDirectory();
      return isLinkedFolder ? this.#files.find(path) : found;
    });
  }

  async #text(found: Found): Promise<string> {
    const text = decodeText(await this.#files.read(found));
    if (text === undefined) throw new FileError(found.name, 'not UTF-8 or UTF-16 text');
    return text;
  }
}
