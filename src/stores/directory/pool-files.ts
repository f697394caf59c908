import { constants, type Dirent, type Stats } from 'node:fs';
import { readdir, readFile, realpath } from 'node:fs/promises';
import { basename, dirname, resolve } from 'node:path';
import { compareText } from '../../base/compare.ts';
import { overLimit } from '../../base/size.ts';
import { causeOf, hasErrno, isAbsent } from '../../base/system-errors.ts';
import { MAX_CONFIG_BYTES, MAX_POOL_BYTES, mebibytes } from '../../ignition/limits.ts';
import { PathGuard, type ReadLimits } from './read-limits.ts';
import type { StatSnapshot } from './stat-snapshot.ts';

/** Each file and folder is also polled for changes. */
const MAX_POOL_PATHS = 50_000;
const NOT_IN_FILES_DIR =
  "does not exist in the files directory, which is the config's folder unless filesDir is set";

/** A file or folder that the pool may read. */
export interface Found {
  /** The path as the pool names it, for messages. */
  name: string;
  /** The absolute path, which holds no symlink. */
  real: string;
  stats: Stats;
}

/** A path cannot be read. The message is one line that starts with the path. */
export class FileError extends Error {
  /** The cause, as the end of a sentence whose subject is the path. */
  readonly reason: string;

  constructor(name: string, cause: string, reason = `cannot be read: ${cause}`) {
    super(`${name}: ${cause}`);
    this.reason = reason;
  }
}

/** The pool's files together are over a limit. */
export class PoolTooLargeError extends Error {
  readonly limit: string;

  constructor(name: string, limit: string, bytes?: number) {
    const excess = bytes ? `to ${overLimit(bytes, MAX_POOL_BYTES)}` : `over the limit of ${limit}`;
    super(`${name}: takes the pool's files ${excess}`);
    this.limit = limit;
  }
}

/**
 * The only way from a pool to the disk, for one read of it. It enforces the limits on reach and
 * size, and records in the snapshot every path that the result depends on.
 */
export class PoolFiles {
  /** The real path of the pool's folder. */
  readonly dir: string;
  readonly #guard: PathGuard;
  readonly #snapshot: StatSnapshot;
  readonly #contents = new Map<string, Promise<Buffer>>();
  #bytesRead = 0;

  static async open(dir: string, limits: ReadLimits, snapshot: StatSnapshot): Promise<PoolFiles> {
    try {
      await snapshot.stat(dir);
      return new PoolFiles(await realpath(dir), limits, snapshot);
    } catch (error) {
      snapshot.invalidate(dir);
      throw new FileError(dir, causeOf(error));
    }
  }

  private constructor(dir: string, limits: ReadLimits, snapshot: StatSnapshot) {
    this.dir = dir;
    this.#guard = new PathGuard(limits, dir);
    this.#snapshot = snapshot;
  }

  /**
   * Follows a path and its symlinks. With `anywhere`, it may lead outside the pool's limits, but
   * still not to the server's state or keys.
   */
  async find(name: string, { anywhere = false } = {}): Promise<Found> {
    const path = resolve(this.dir, name);
    let found: Found;
    try {
      const stats = await this.#snapshot.stat(path);
      found = { name, stats, real: path === this.dir ? path : await realpath(path) };
    } catch (error) {
      throw await this.#notFound(name, path, error, anywhere);
    }
    await this.#check(found, anywhere);
    if (path !== this.dir) {
      for (const one of [path, found.real]) this.#snapshot.watchEntry(dirname(one), basename(one));
    }
    return found;
  }

  /** Finds an entry of a folder that has been listed. The entry must not be a symlink. */
  async findIn(folder: Found, entry: string): Promise<Found> {
    const [name, real] = [`${folder.name}/${entry}`, `${folder.real}/${entry}`];
    const stats = await this.#snapshot.stat(real).catch((error: unknown) => {
      throw new FileError(name, causeOf(error));
    });
    const found = { name, real, stats };
    await this.#check(found, false);
    return found;
  }

  /** Whether a symlink in a folder leads to a folder. Nothing there is read. */
  leadsToFolder(folder: Found, entry: string): Promise<boolean> {
    const stats = this.#snapshot.stat(`${folder.real}/${entry}`);
    return stats.then((one) => one.isDirectory()).catch(() => false);
  }

  async list({ name, real, stats }: Found): Promise<Dirent[]> {
    if (!stats.isDirectory()) throw new FileError(name, 'not a folder', 'is not a folder');
    this.#snapshot.watchFolder(real);
    const entries = await readdir(real, { withFileTypes: true }).catch((error: unknown) => {
      throw this.#readFailure(name, real, error);
    });
    return entries.sort((a, b) => compareText(a.name, b.name));
  }

  /** A file that is asked for twice is read, and counted, once. */
  async read({ name, real, stats }: Found): Promise<Buffer> {
    if (!stats.isFile()) throw new FileError(name, 'not a regular file', 'is not a regular file');
    if (stats.size > MAX_CONFIG_BYTES) {
      const cause = overLimit(stats.size, MAX_CONFIG_BYTES);
      throw new FileError(name, cause, `is ${cause}`);
    }
    // For an empty file, `readFile` gives a view of a 64 KiB buffer.
    if (stats.size === 0) return Buffer.alloc(0);
    let contents = this.#contents.get(real);
    if (!contents) {
      this.#bytesRead += stats.size;
      if (this.#bytesRead > MAX_POOL_BYTES) {
        throw new PoolTooLargeError(name, mebibytes(MAX_POOL_BYTES), this.#bytesRead);
      }
      // A FIFO that has just taken the file's place must not hang the read, nor a symlink divert it.
      const flag = constants.O_RDONLY | constants.O_NONBLOCK | constants.O_NOFOLLOW;
      this.#contents.set(real, (contents = readFile(real, { flag })));
    }
    return contents.catch((error: unknown) => {
      throw this.#readFailure(name, real, error);
    });
  }

  async #check({ name, real, stats }: Found, anywhere: boolean): Promise<void> {
    if (this.#snapshot.size > MAX_POOL_PATHS) {
      throw new PoolTooLargeError(name, `${MAX_POOL_PATHS} files and folders`);
    }
    const refusal =
      (await this.#guard.whyPrivate(real, stats)) ??
      (anywhere ? undefined : await this.#guard.whyOutside(real));
    if (refusal) throw new FileError(name, refusal, refusal);
  }

  /** A path outside the limits gets the same answer whether it exists or not. */
  async #notFound(
    name: string,
    path: string,
    error: unknown,
    anywhere: boolean,
  ): Promise<FileError> {
    let [entry, parent] = [path, await realpath(dirname(path)).catch(() => undefined)];
    while (parent === undefined && entry !== dirname(entry)) {
      entry = dirname(entry);
      parent = await realpath(dirname(entry)).catch(() => undefined);
    }
    parent ??= entry;
    const refusal = anywhere ? undefined : await this.#guard.whyOutside(parent);
    if (refusal) return new FileError(name, refusal, refusal);
    this.#snapshot.watchEntry(parent, basename(entry));
    return isAbsent(error)
      ? new FileError(name, 'no such file, or a broken symlink', NOT_IN_FILES_DIR)
      : new FileError(name, causeOf(error));
  }

  #readFailure(name: string, real: string, error: unknown): FileError {
    // A change of permissions shows in the snapshot by itself.
    if (!hasErrno(error, 'EACCES')) this.#snapshot.invalidate(real);
    return new FileError(name, causeOf(error));
  }
}
