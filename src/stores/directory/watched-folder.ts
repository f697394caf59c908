import { type FSWatcher, type Stats, watch } from 'node:fs';
import { isDeepStrictEqual } from 'node:util';
import { isAbsent } from '../../base/system-errors.ts';
import { checkInOf } from '../../pools/check-in.ts';
import { publishModeOf } from '../../pools/publish-mode.ts';
import type { PublishMode, Source } from '../../pools/source.ts';
import { unloadIfLarge } from '../unloaded-source.ts';
import { type ReadOptions, readPoolFolder } from './pool-folder.ts';
import { StatSnapshot } from './stat-snapshot.ts';

/** A change is accepted when two reads this far apart agree. */
export const SETTLE_MS = 500;

interface Options extends ReadOptions {
  path: string;
  /** Whether what is at the path is a pool folder. */
  isPool: (stats: Stats) => boolean;
  /** Called when the system reports that one of the pool's files may have changed. */
  onEvent: () => void;
}

/** Watches one entry of the pools directory, and keeps the source that it defines. */
export class WatchedFolder {
  /** The last source that two reads agreed on, or undefined if the entry is not a pool folder. */
  source: Source | undefined;
  /** The paths that the last read depended on. */
  snapshot = new StatSnapshot();
  readonly #options: Options;
  #unconfirmed: { source: Source | undefined; readAt: number } | undefined;
  #watchers: FSWatcher[] = [];
  #closed = false;
  /** What the last valid source had for `publish`. */
  #lastPublish: PublishMode | undefined;
  /** This is no closure of `#read`, whose variables would keep the files in memory. */
  readonly #readAgain = (): Promise<Source> => readPoolFolder(this.#options.path, this.#options);

  constructor(options: Options) {
    this.#options = options;
  }

  get settled(): boolean {
    return !this.#unconfirmed;
  }

  /** Reads the folder if it may have changed, or if a second read is due. Never rejects. */
  async check(): Promise<void> {
    const first = this.#unconfirmed;
    if (first ? performance.now() < first.readAt + SETTLE_MS : await this.snapshot.isCurrent())
      return;
    const source = await this.#read();
    if (first && isDeepStrictEqual(first.source, source)) this.#accept(source);
    else this.#unconfirmed = { source, readAt: performance.now() };
  }

  /** Does the first read. A folder that has not changed for `SETTLE_MS` needs no second one. */
  async checkAtStart(): Promise<void> {
    const settledBefore = Date.now() - SETTLE_MS;
    const source = await this.#read();
    if (this.snapshot.changedAtMs < settledBefore && (await this.snapshot.isCurrent()))
      this.#accept(source);
    else this.#unconfirmed = { source, readAt: performance.now() };
  }

  close(): void {
    this.#closed = true;
    this.#renewWatches();
  }

  #accept(source: Source | undefined): void {
    this.#unconfirmed = undefined;
    const mode = source && publishModeOf({ source });
    if (mode) this.#lastPublish = mode === 'auto' ? undefined : mode;
    if (!isDeepStrictEqual(this.source, source)) this.source = source;
  }

  async #read(): Promise<Source | undefined> {
    const { path, isPool } = this.#options;
    const snapshot = (this.snapshot = new StatSnapshot());
    // A folder that is there and cannot be read is invalid, not missing: its payload still serves.
    const isThere = await snapshot.stat(path).then(isPool, (error: unknown) => !isAbsent(error));
    const options = { ...this.#options, lastPublish: this.#lastPublish };
    const source = isThere ? await readPoolFolder(path, options, snapshot) : undefined;
    this.#renewWatches();
    // The last good payload still serves, so a typo in `pool.yaml` must not turn its check-in off.
    const checkIn = this.source && checkInOf({ source: this.source });
    if (source?.kind === 'invalid' && checkIn) return { checkIn, ...source };
    return source && unloadIfLarge(source, this.#readAgain);
  }

  /**
   * A watch stays with the folder that it began on, and another may have taken the path since. The
   * old watches end last, so that no event is missed. Every first read is confirmed after this.
   */
  #renewWatches(): void {
    const old = this.#watchers;
    const folders = this.#closed ? [] : [...this.snapshot.watched];
    this.#watchers = folders.flatMap(([folder, names]) =>
      tryWatch(folder, (name) => {
        if (names === 'all' || !name || names.has(name)) this.#options.onEvent();
      }),
    );
    for (const watcher of old) watcher.close();
  }
}

/** A watch only speeds things up. If it fails, as at the system's limit, polling finds changes. */
function tryWatch(path: string, onEvent: (name?: string | null) => void): FSWatcher[] {
  try {
    const watcher = watch(path, { persistent: false }, (_, name) => onEvent(name));
    return [watcher.on('error', () => onEvent())];
  } catch {
    return [];
  }
}
