import type { Logger } from 'pino';
import { compareText } from '../base/compare.ts';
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
    const { history, confirmedNow } = this.#options;
    for (;;) {
      await pause(SWEEP_EVERY_MS, signal);
      if (signal.aborted) return;
      history.sweep(confirmedNow());
      await this.flush();
    }
  }

  /** Stores what is not stored yet. Never rejects: after a failure, the entries wait in memory. */
  flush(): Promise<void> {
    const { log } = this.#options;
    return this.#mutex.runExclusive('', async () => {
      try {
        await this.#write();
        await this.#compact();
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
   * Deletes the oldest segments, after moving their entries that still count to the newest. It goes
   * by age so that a replaced entry never outlasts the one that replaced it.
   */
  async #compact(): Promise<void> {
    const { history, segments } = this.#options;
    const storedEntries = (): number =>
      [...segments.records.values()].reduce((sum, { entries }) => sum + entries.length, 0);
    const keys = [...segments.records.keys()].sort(compareText);
    for (const key of keys) {
      const segment = segments.records.get(key);
      if (!segment) continue;
      const needed = segment.entries.filter((entry) => history.needs(entry));
      const isWasteful = storedEntries() > 2 * history.size + SPARE_ENTRIES;
      // An entry that another replaces may go only once that other is stored.
      if (needed.length > 0 && (!isWasteful || key === keys.at(-1))) return;
      const replacing = segment.entries.flatMap(
        (entry) => history.unstored.get(entryKey(entry)) ?? [],
      );
      await append(segments, [...needed, ...replacing], history.since ?? segment.since);
      await remove(segments, key, segment);
    }
  }
}
