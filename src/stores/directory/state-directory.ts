import { randomUUID } from 'node:crypto';
import { access, chmod, readdir, readFile, rm, stat } from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';
import type { Logger } from 'pino';
import { PilotlightError } from '../../base/errors.ts';
import { KeyedMutex } from '../../base/keyed-mutex.ts';
import { causeOf, hasErrno, isAbsent } from '../../base/system-errors.ts';
import { makeFolder, makeFolders, removeFile, replaceFile } from './durable.ts';
import { isLocked, type Lock, takeLock } from './lock.ts';

const LOCK = '.lock';
const DRAFTS = '.drafts';
/** What the server writes at the top of the state directory, as docs/stored-formats.md lists it. */
export const STATE_ENTRY =
  /^(\.lock|\.drafts|state\.json|admin-token|tls|records|node-tokens|payloads|blobs|collection-.+)$/;
const UNWRITABLE = ['EROFS', 'ENOSPC', 'EDQUOT', 'EACCES', 'EPERM'];
const IN_USE = 'the state directory is in use by another Pilotlight server';

/** Writes again the files of one kind that were deleted, and resolves to their number. */
type Restorer = () => Promise<number>;

/**
 * Reads and writes the files of a state directory, by relative path. It writes only while it holds
 * the directory's lock. Once it is open, every failure is `Unavailable`.
 */
export class StateDirectory {
  readonly path: string;
  /** Says why the directory may not be written and reads may be stale, if that is so. */
  unusable: string | undefined = 'the store is not open';
  readonly #log: Logger;
  readonly #mutex = new KeyedMutex();
  #lock: Lock | undefined;
  readonly #restorers: Restorer[] = [];

  constructor(path: string, log: Logger) {
    this.path = resolve(path);
    this.#log = log;
  }

  /** A directory that is full or read-only opens without the lock, so that it can still serve. */
  async open(): Promise<void> {
    try {
      await makeFolders(this.path);
      await this.#keepPrivate();
      this.unusable = undefined;
      await this.ensureLocked().catch((error: unknown) => {
        if (!hasErrno(error, ...UNWRITABLE)) throw error;
        this.#log.warn({ dir: this.path, cause: causeOf(error) }, 'state directory not writable');
      });
    } catch (error) {
      throw this.badSetting(causeOf(error));
    }
  }

  /** Takes the lock unless it is held already. Rejects if that cannot be done now. */
  ensureLocked(): Promise<void> {
    return this.#mutex.runExclusive(LOCK, async () => {
      if (this.unusable) throw new Error(this.unusable);
      const lost = this.#lock;
      if (lost) {
        if (await exists(lost.socket)) return;
        await makeFolder(this.path);
      }
      const dir = join(this.path, LOCK);
      let lock: Lock | undefined;
      try {
        await makeFolder(dir);
        lock = await takeLock(dir);
      } catch (error) {
        // What is read-only here may be writable for another server, through another mount.
        if (!(await isLocked(dir))) throw error;
      }
      this.#lock = lock;
      await lost?.release();
      if (!lock) {
        if (lost) this.#log.error({ dir: this.path }, 'state directory lost to another server');
        // This is permanent, because the other server's writes make what this one has read stale.
        this.unusable = IN_USE;
        throw new Error(IN_USE);
      }
      await rm(join(this.path, DRAFTS), { recursive: true, force: true });
    });
  }

  async close(): Promise<void> {
    this.unusable = 'the store is closed';
    await this.#mutex.idle();
    const lock = this.#lock;
    this.#lock = undefined;
    await lock?.release();
  }

  addRestorer(restorer: Restorer): void {
    this.#restorers.push(restorer);
  }

  /** Writes again what was deleted behind the server's back, so that a restart loses no token. */
  restore(): Promise<void> {
    return this.#mutex.runExclusive(this.path, async () => {
      let files = 0;
      for (const restorer of this.#restorers) files += await restorer();
      if (files > 0) this.#log.warn({ dir: this.path, files }, 'deleted state written again');
    });
  }

  /**
   * Writes a file if it is gone, and resolves to the number of files written. `content` is called
   * after earlier changes of the file have ended, and returns undefined if it should stay gone.
   */
  async restoreFile(file: string, content: () => string | undefined): Promise<number> {
    if (await this.has(file)) return 0;
    let written = 0;
    await this.#change('write', file, async (path) => {
      const text = (await exists(path)) ? undefined : content();
      if (text === undefined) return;
      await this.#replace(path, text);
      written++;
    });
    return written;
  }

  has(file: string): Promise<boolean> {
    return exists(join(this.path, file));
  }

  badSetting(cause: string): PilotlightError {
    return new PilotlightError('BadSetting', `--state-dir ${this.path}: ${cause}`);
  }

  /** Resolves to undefined if there is no such file. */
  async read(file: string): Promise<Buffer | undefined> {
    try {
      return await readFile(join(this.path, file));
    } catch (error) {
      if (isAbsent(error)) return undefined;
      throw this.#unavailable('read', file, error);
    }
  }

  async list(folder: string): Promise<string[]> {
    try {
      return await readdir(join(this.path, folder));
    } catch (error) {
      if (hasErrno(error, 'ENOENT')) return [];
      throw this.#unavailable('list', folder, error);
    }
  }

  write(file: string, content: string | Uint8Array): Promise<void> {
    return this.#change('write', file, (path) => this.#replace(path, content));
  }

  remove(file: string): Promise<void> {
    return this.#change('delete', file, removeFile);
  }

  async #replace(path: string, content: string | Uint8Array): Promise<void> {
    const drafts = join(this.path, DRAFTS);
    for (const folder of [drafts, dirname(path)]) {
      // The mutex keeps other writes out of a new folder until it has been flushed.
      if (folder !== this.path) await this.#mutex.runExclusive(folder, () => makeFolder(folder));
    }
    await replaceFile(path, join(drafts, randomUUID()), content);
  }

  #change(verb: string, file: string, task: (path: string) => Promise<void>): Promise<void> {
    return this.#mutex.runExclusive(file, async () => {
      try {
        await this.ensureLocked();
        await task(join(this.path, file));
      } catch (error) {
        throw this.#unavailable(verb, file, error);
      }
    });
  }

  /** Sets mode 0700, unless the directory also holds unknown files, as /tmp does. */
  async #keepPrivate(): Promise<void> {
    const names = await readdir(this.path);
    if (((await stat(this.path)).mode & 0o077) === 0) return;
    const warn = (): void => this.#log.warn({ dir: this.path }, 'state directory is not private');
    if (names.every((name) => STATE_ENTRY.test(name))) await chmod(this.path, 0o700).catch(warn);
    else warn();
  }

  #unavailable(verb: string, file: string, cause: unknown): PilotlightError {
    const message = `cannot ${verb} ${file} in the state directory: ${causeOf(cause)}`;
    return new PilotlightError('Unavailable', message, { cause });
  }
}

/** Only a sure absence counts, since an unreadable file must not be overwritten. */
function exists(path: string): Promise<boolean> {
  return access(path).then(
    () => true,
    (error: unknown) => !isAbsent(error),
  );
}
