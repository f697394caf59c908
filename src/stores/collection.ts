import type { Logger } from 'pino';
import * as z from 'zod';
import { digestOf } from '../base/digest.ts';
import { PilotlightError } from '../base/errors.ts';
import { addUntilAborted } from '../base/listeners.ts';
import type { Collection, CollectionKind, RecordChange } from '../pools/collection.ts';
import { decodeRecord, encodeRecord } from './records.ts';

/** Holds the texts of one kind's records by id: in files, or in Secrets. */
export interface RecordTexts {
  /** Names the file or Secret of a record, for a message. */
  describe(id: string): string;
  /**
   * Reports the stored text to the collection's `observe`, calls `change`, stores its result on
   * the condition that the text is still the same, and reports that too. Null deletes the text.
   */
  update(id: string, change: () => string | null | undefined): Promise<void>;
}

type Listener<T> = (key: string, before: T | undefined) => void;

/** The part of a collection that both stores share: encoding, the copy in memory, and listeners. */
export class StoredCollection<T> implements Collection<T> {
  readonly records = new Map<string, T>();
  readonly damage = new Map<string, string>();
  readonly keysById = new Map<string, string>();
  readonly #kind: CollectionKind<T>;
  readonly #schema: z.ZodType<{ key: string; value: T }>;
  readonly #texts: RecordTexts;
  readonly #log: Logger;
  readonly #listeners = new Set<Listener<T>>();

  constructor(kind: CollectionKind<T>, texts: RecordTexts, log: Logger) {
    this.#kind = kind;
    this.#schema = z.strictObject({ key: z.string(), value: kind.schema });
    this.#texts = texts;
    this.#log = log;
  }

  async update(key: string, change: RecordChange<T>): Promise<T | undefined> {
    const id = idOf(key);
    let after: T | undefined;
    await this.#texts.update(id, () => {
      const damage = this.damage.get(id);
      if (damage) throw new PilotlightError('Unavailable', damage);
      const before = this.records.get(key);
      const value = change(before);
      after = value === undefined ? before : (value ?? undefined);
      if (value === null) return before === undefined ? undefined : null;
      return value === undefined ? undefined : this.#encode(key, value);
    });
    return after;
  }

  subscribe(listener: Listener<T>, signal: AbortSignal): void {
    addUntilAborted(this.#listeners, listener, signal);
  }

  /** Returns the text to store for a record that is in memory. */
  textOf(id: string): string | undefined {
    const key = this.keysById.get(id);
    const value = key === undefined ? undefined : this.records.get(key);
    return key === undefined || value === undefined ? undefined : this.#encode(key, value);
  }

  #encode(key: string, value: T): string {
    return encodeRecord(this.#kind, this.#schema, { key, value });
  }

  /** Takes in the stored text of a record, which is undefined if the record is gone. */
  observe(id: string, text: string | undefined): void {
    const record = this.#decode(id, text);
    const key = record?.key ?? this.keysById.get(id);
    if (key === undefined) return;
    const before = this.records.get(key);
    if (record) {
      this.records.set(key, record.value);
      this.keysById.set(id, key);
    } else {
      this.records.delete(key);
      this.keysById.delete(id);
    }
    for (const listener of this.#listeners) listener(key, before);
  }

  #decode(id: string, text: string | undefined): { key: string; value: T } | undefined {
    const wasDamaged = this.damage.delete(id);
    if (text === undefined) return undefined;
    const decoded = decodeRecord(this.#kind, this.#schema, text);
    if (decoded.kind === 'ok' && idOf(decoded.value.key) === id) return decoded.value;
    const problem = decoded.kind === 'ok' ? 'belongs under another name' : decoded.problem;
    const cause = `${this.#texts.describe(id)} ${problem}`;
    this.damage.set(id, cause);
    if (!wasDamaged) this.#log.error({ kind: this.#kind.name, cause }, 'record unreadable');
    return undefined;
  }
}

/** A key may be any text, so a record is named after the key's digest. */
export function idOf(key: string): string {
  return digestOf(key).slice(0, 32);
}
