import { type FSWatcher, type Stats, watch } from 'node:fs';
import { isDeepStrictEqual } from 'node:util';
import { isAbsent } from '../../base/system-errors.ts';
import type { Source } from '../../pools/source.ts';
import { readPoolFolder } from './pool-folder.ts';
import { Stamps } from './stamps.ts';

/** A change counts when two reads this far apart agree. */
export const SETTLE_MS = 500;

interface Options {
  path: string;
  /** Whether what is at the path is a pool folder. */
  isPool: (stats: Stats) => boolean;
  /** Called when the system reports that something in the folder may have changed. */
  onEvent: () => void;
}

/** One entry of the pools directory, and what it is known to define. */
export class FollowedFolder {
  /** What two reads last agreed on. Undefined if that is: no pool folder here. */
  source: Source | undefined;
  /** Of the last read. */
  stamps = new Stamps();
  readonly #options: Options;
  #unconfirmed: { source: Source | undefined; readAt: number } | undefined;
  #watcher: FSWatcher | undefined;
  #closed = false;

  constructor(options: Options) {
    this.#options = options;
  }

  get settled(): boolean {
    return !this.#unconfirmed;
  }

  /** Reads the folder if it may have changed, or if a second read is due. Never rejects. */
  async check(): Promise<void> {
    const first = this.#unconfirmed;
    if (first ? performance.now() < first.readAt + SETTLE_MS : await this.#unchanged()) return;
    const source = await this.#read();
    if (first && isDeepStrictEqual(first.source, source)) this.#accept(source);
    else this.#unconfirmed = { source, readAt: performance.now() };
  }

  /** The first read. What has not been touched for as long as two reads take needs no second. */
  async checkAtStart(): Promise<void> {
    const longAgo = Date.now() - SETTLE_MS;
    const source = await this.#read();
    if (this.stamps.changedAtMs < longAgo && (await this.stamps.hold())) this.#accept(source);
    else this.#unconfirmed = { source, readAt: performance.now() };
  }

  close(): void {
    this.#closed = true;
    this.#watcher?.close();
  }

  async #unchanged(): Promise<boolean> {
    return this.stamps.size > 0 && (await this.stamps.hold());
  }

  #accept(source: Source | undefined): void {
    this.#unconfirmed = undefined;
    if (!isDeepStrictEqual(this.source, source)) this.source = source;
  }

  async #read(): Promise<Source | undefined> {
    const { path, isPool } = this.#options;
    // A watch stays with the folder that it began on, and another may have taken the path since.
    this.#watcher?.close();
    this.stamps = new Stamps();
    // A folder that is there and cannot be read is invalid, not missing: its payload still serves.
    if (!(await this.stamps.stat(path).then(isPool, (error: unknown) => !isAbsent(error)))) return;
    if (!this.#closed) this.#watcher = tryWatch(path, this.#options.onEvent);
    return readPoolFolder(path, this.stamps);
  }
}

/** Watches only speed things up. Without one, past the system's limit say, polling finds changes. */
function tryWatch(path: string, onEvent: () => void): FSWatcher | undefined {
  try {
    return watch(path, { persistent: false }, onEvent).on('error', onEvent);
  } catch {
    return undefined;
  }
}
