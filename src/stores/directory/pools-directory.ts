import type { Stats } from 'node:fs';
import { readdir } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Logger } from 'pino';
import { inBatches } from '../../base/batches.ts';
import { KeyedMutex } from '../../base/keyed-mutex.ts';
import { causeOf } from '../../base/system-errors.ts';
import { isPoolName } from '../../ignition/folder.ts';
import type { Source } from '../../pools/source.ts';
import type { ReadOptions } from './pool-folder.ts';
import { isSameFile } from './read-limits.ts';
import { StatSnapshot } from './stat-snapshot.ts';
import { SETTLE_MS, WatchedFolder } from './watched-folder.ts';

/** Bounds the idle cost of polling for changes that no watch reports, such as a symlink's target. */
const POLLED_PATHS_PER_CHECK = 40;
/** Leaves room for the suffix of the pool's record in a file name. */
const MAX_NAME_BYTES = 250;

const CATCH_UP_POLL_MS = 50;

const STILL_CHANGING: Source = {
  kind: 'invalid',
  renderer: 'merge',
  message: "the pool's folder is still being written",
};

interface Options extends ReadOptions {
  path: string;
  log: Logger;
  /** The state directory, which is not a pool even if it is inside the pools directory. */
  except: Stats;
  /** `source` is undefined if the pool has no folder. Must not reject. */
  onChange: (name: string, source: Source | undefined) => Promise<void>;
}

/** Watches the subfolders of `--pools`. Call `check` periodically. */
export class PoolsDirectory {
  readonly #options: Options;
  readonly #folders = new Map<string, WatchedFolder>();
  /** Folders that the next check looks at: reported by a watch, or awaiting a second read. */
  readonly #dirty = new Set<string>();
  readonly #checks = new KeyedMutex();
  #pollCursor: Iterator<[string, WatchedFolder], undefined> = this.#folders.entries();
  #pollBudget = 0;
  #snapshot = new StatSnapshot();
  #listed = new Set<string>();
  #listAgain = false;
  #problem: string | undefined;
  #closed = false;

  constructor(options: Options) {
    this.#options = options;
  }

  /** Reports every folder once, and every one of the `known` pools that has none. */
  async open(known: string[], signal: AbortSignal): Promise<void> {
    await this.#list();
    this.#listAgain = this.#snapshot.changedAtMs > Date.now() - SETTLE_MS;
    await inBatches(this.#folders.values(), async (folder) => {
      signal.throwIfAborted();
      await folder.checkAtStart();
    });
    const unsettled = [...this.#folders.values()].filter((folder) => !folder.settled);
    // A timer may fire a little early.
    if (unsettled.length > 0) await sleep(SETTLE_MS + 5, undefined, { signal });
    await inBatches(unsettled, (folder) => folder.check());
    // A folder that keeps changing must not hold up the start, and its last good payload can serve.
    for (const folder of unsettled) if (!folder.settled) folder.source = STILL_CHANGING;

    await inBatches(new Set([...known, ...this.#folders.keys()]), async (name) => {
      signal.throwIfAborted();
      await this.#options.onChange(name, this.#folders.get(name)?.source);
    });
  }

  /** Never rejects. */
  check(): Promise<void> {
    return this.#inTurn(async () => {
      await this.#listIfChanged();
      const names = new Set([...this.#dirty, ...this.#nextToPoll()]);
      this.#dirty.clear();
      await inBatches(names, (name) => this.#checkFolder(name));
    });
  }

  /** Resolves once one folder, or each, has been reported as it is now or as it was later. */
  async catchUp(only: string | undefined, signal: AbortSignal): Promise<void> {
    const isUnsettled = (name: string): boolean => this.#folders.get(name)?.settled === false;
    const checkEach = async (names: string[]): Promise<string[]> => {
      signal.throwIfAborted();
      await inBatches(names, (name) => this.#checkFolder(name));
      return names.filter(isUnsettled);
    };
    let waiting = await this.#inTurn(async () => {
      await this.#listIfChanged();
      return checkEach(only === undefined ? [...this.#folders.keys()] : [only]);
    });
    while (waiting.length > 0) {
      await sleep(CATCH_UP_POLL_MS, undefined, { signal });
      waiting = await this.#inTurn(() => checkEach(waiting.filter(isUnsettled)));
    }
  }

  close(): void {
    this.#closed = true;
    for (const folder of this.#folders.values()) folder.close();
    this.#folders.clear();
  }

  #inTurn<T>(task: () => Promise<T>): Promise<T> {
    return this.#checks.runExclusive('all', task);
  }

  async #listIfChanged(): Promise<void> {
    const changed = !(await this.#snapshot.isCurrent());
    if (changed || this.#listAgain) await this.#list();
    // A second change within one tick of the file system's clock does not show in `stat`.
    this.#listAgain = changed;
  }

  async #checkFolder(name: string): Promise<void> {
    const folder = this.#folders.get(name);
    if (!folder) return;
    const before = folder.source;
    await folder.check();
    if (this.#closed) return;
    if (!folder.settled) this.#dirty.add(name);
    else if (!folder.source && !this.#listed.has(name)) this.#folders.delete(name);
    if (folder.source !== before) await this.#options.onChange(name, folder.source);
  }

  /** Lists the folders and marks them all dirty, since one swapped symlink can change them all. */
  async #list(): Promise<void> {
    const { path, log, except, limits, inspect } = this.#options;
    const names = await this.#names();
    if (this.#closed) return;
    for (const name of names) {
      if (this.#folders.has(name)) continue;
      if (Buffer.byteLength(name) > MAX_NAME_BYTES || /[\p{Cc}\uFFFD]/u.test(name)) {
        if (!this.#listed.has(name)) log.warn({ name }, 'not usable as a pool name; ignored');
        continue;
      }
      const folder = new WatchedFolder({
        path: join(path, name),
        limits,
        inspect,
        isPool: (stats) => stats.isDirectory() && !isSameFile(stats, except),
        onEvent: () => this.#dirty.add(name),
      });
      this.#folders.set(name, folder);
    }
    this.#listed = new Set(names);
    for (const name of this.#folders.keys()) this.#dirty.add(name);
  }

  async #names(): Promise<string[]> {
    const { path, log } = this.#options;
    this.#snapshot = new StatSnapshot();
    try {
      await this.#snapshot.stat(path);
      const names = await readdir(path).catch((error: unknown) => {
        this.#snapshot.invalidate(path);
        throw error;
      });
      if (this.#problem) log.info({ dir: path }, 'pools directory is back');
      this.#problem = undefined;
      return names.filter(isPoolName);
    } catch (error) {
      const cause = causeOf(error);
      if (cause !== this.#problem) log.error({ dir: path, cause }, 'pools directory unreadable');
      this.#problem = cause;
      return [];
    }
  }

  *#nextToPoll(): Generator<string> {
    // A folder with more paths than the budget leaves a debt, which the next checks pay off.
    this.#pollBudget = Math.min(this.#pollBudget, 0) + POLLED_PATHS_PER_CHECK;
    while (this.#pollBudget > 0) {
      const { value: next } = this.#pollCursor.next();
      if (!next) {
        this.#pollCursor = this.#folders.entries();
        return;
      }
      const [name, folder] = next;
      this.#pollBudget -= folder.snapshot.size;
      yield name;
    }
  }
}
