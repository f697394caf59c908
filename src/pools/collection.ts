import type { z } from 'zod';
import { PilotlightError } from '../base/errors.ts';

/** Describes a kind of record that is stored beside pools and tokens. */
export interface CollectionKind<T> {
  /** Names the kind's folder and Secrets: lower-case letters and hyphens, at most 30. */
  name: string;
  /** Any change to the schema must raise this number, which locks older servers out of the kind. */
  format: number;
  schema: z.ZodType<T>;
}

/** Returns the new record, null to delete the record, or undefined to write nothing. */
export type RecordChange<T> = (record: T | undefined) => T | null | undefined;

/**
 * The records of one kind, by a key that may be any text. Reads come from memory, which follows
 * the store and is current after `Store.sync`. A record must stay under 1 MiB to fit in a Secret.
 */
export interface Collection<T> {
  readonly records: ReadonlyMap<string, T>;
  /** Says why each unreadable record, which `records` lacks, cannot be read. */
  readonly damage: ReadonlyMap<string, string>;
  /**
   * Makes one conditional write, under the rules of `Store`, and resolves to the record after it.
   * Rejects with `Unavailable` rather than overwrite a record that cannot be read.
   */
  update(key: string, change: RecordChange<T>): Promise<T | undefined>;
  /** Calls `listener`, which must not throw, after each change until `signal` aborts. */
  subscribe(listener: (key: string, before: T | undefined) => void, signal: AbortSignal): void;
}

export interface Collections {
  /** Reads the records of a kind when it is first asked for. Later calls share that collection. */
  open<T>(kind: CollectionKind<T>): Promise<Collection<T>>;
}

/** Throws `Unavailable` while any record cannot be read. */
export function refuseIfDamaged({ damage }: Pick<Collection<unknown>, 'damage'>): void {
  const [cause] = damage.values();
  if (cause) throw new PilotlightError('Unavailable', cause);
}
