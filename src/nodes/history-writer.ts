import type { Logger } from 'pino';
import { messageOf } from '../base/errors.ts';
import { KeyedMutex } from '../base/keyed-mutex.ts';
import { pause } from '../base/wait.ts';
import type { Collection } from '../pools/collection.ts';
import type { NodeHistory } from './history.ts';
import { append, entryKey, remove, type Segment } from './segments.ts';

/** The delay before a write doubles while changes keep coming, so a burst causes few writes. */
const MIN_DELAY_MS = 1000;
const MAX_DELAY_MS = 10_000;
const SWEEP_EVERY_MS = 3_600_000;
/** The store may hold twice the entries that count, and this many more, before it is compacted. */
const SPARE_ENTRIES = 2000;

export interface HistoryWriterOptions {
  history: NodeHistory;
  segments: Collection<Segment>;
  /** The time by which entries are dropped, which must not run ahead. */
  confirmedNow: () => number;
  log: Logger;
}

/** Loads the node history, follows what other replicas store, and stores this one's part in batches. */
export class HistoryWriter {
  readonly #options: HistoryWriterOptions;
  readonly #mutex = new KeyedMutex();
  #timer: NodeJS.Timeout | undefined;
  #delayMs = MIN_DELAY_MS;
  #wroteAt = -Infinity;
  #failing = false;

  /** It works until `closed` aborts, which must not be before the last request has ended. */
  constructor(options: HistoryWriterOptions, closed: AbortSignal) {
    this.#options = options;
    const { history, segments } = options;
    segments.subscribe((key) => {
      const segment = segments.records.get(key);
      if (segment) history.merge(segment);
    }, closed);
    for (const segment of segments.records.values()) history.merge(segment);
    history.sweep(options.confirmedNow());
    history.subscribe(() => this.#schedule(closed), closed);
  }

  /** Drops old entries from time to time, until `signal` aborts. */
  async run(signal: AbortSignal): Promise<void> {
    for (;;) {
      await pause(SWEEP_EVERY_MS, signal);
      if (signal.aborted) return;
      await this.sweep();
    }
  }

  /** Drops old entries from the history, and from the store. Never rejects. */
  sweep(): Promise<void> {
    const { history, confirmedNow } = this.#options;
    history.sweep(confirmedNow());
    return this.flush({ afterSweep: true });
  }

  /** Stores what is not stored yet. Never rejects: after a failure, the entries wait in memory. */
  flush({ afterSweep = false } = {}): Promise<void> {
    const { log } = this.#options;
    return this.#mutex.runExclusive('', async () => {
      try {
        await this.#write();
        await this.#compact(afterSweep);
        this.#failing = false;
      } catch (error) {
        const cause = messageOf(error);
        if (!this.#failing) log.warn({ cause }, 'node history not stored; retrying');
        this.#failing = true;
      }
    });
  }

  #schedule(closed: AbortSignal): void {
    if (this.#timer || this.#options.history.unstored.size === 0) return;
    const isBusy = performance.now() - this.#wroteAt < MAX_DELAY_MS;
    this.#delayMs = isBusy ? Math.min(2 * this.#delayMs, MAX_DELAY_MS) : MIN_DELAY_MS;
    const write = async (): Promise<void> => {
      if (closed.aborted) return;
      await this.flush();
      this.#wroteAt = performance.now();
      this.#timer = undefined;
      this.#schedule(closed);
    };
    this.#timer = setTimeout(() => void write(), this.#delayMs).unref();
  }

  async #write(): Promise<void> {
    const { history, segments } = this.#options;
    const batch = new Map(history.unstored);
    await append(segments, [...batch.values()], history.since ?? Date.now());
    for (const [key, entry] of batch) {
      if (history.unstored.get(key) === entry) history.unstored.delete(key);
    }
  }

  /**
   * Replaces segments with their entries that still count: the oldest segments while the store is
   * wasteful, and after a sweep every one that has an entry to drop.
   */
  async #compact(afterSweep: boolean): Promise<void> {
    const { history, segments } = this.#options;
    const isWasteful = (): boolean =>
      [...segments.records.values()].reduce((sum, { entries }) => sum + entries.length, 0) >
      2 * history.size + SPARE_ENTRIES;
    for (const key of [...segments.records.keys()].sort()) {
      const segment = segments.records.get(key);
      if (!afterSweep && !isWasteful()) return;
      if (!segment) continue;
      const needed = segment.entries.filter((entry) => history.needs(entry));
      if (needed.length === segment.entries.length) continue;
      // An entry that another replaces may go only once that other is stored.
      const replacing = segment.entries.flatMap(
        (entry) => history.unstored.get(entryKey(entry)) ?? [],
      );
      await append(segments, [...needed, ...replacing], history.since ?? segment.since, key);
      await remove(segments, key, segment);
    }
  }
}
