import { randomUUID } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import * as z from 'zod';
import { fetchSchema } from '../delivery/fetch.ts';
import type { Collection, CollectionKind } from '../pools/collection.ts';
import { fetchKey, replacesFetch } from './fetches.ts';

/** A segment is rewritten whole, and sent to every replica, so it stays well under 1 MiB. */
const SEGMENT_BYTES = 256 * 1024;
const SEQUENCE_DIGITS = 10;

const lastUseSchema = z.strictObject({
  tokenId: z.string(),
  pool: z.string(),
  at: z.number(),
  /** Takes the place of `at` in comparisons, if an earlier use has a later time. */
  orderedAt: z.number().optional(),
  address: z.string(),
});
const segmentSchema = z.strictObject({
  /** When recording began. */
  since: z.number(),
  entries: z.array(z.union([fetchSchema, lastUseSchema])),
});
export type Segment = z.output<typeof segmentSchema>;

/** A node's latest fetch, or a token's last use. */
export type Entry = Segment['entries'][number];

/** The node history is a log, cut into segments whose keys sort from oldest to newest. */
export const NODE_HISTORY: CollectionKind<Segment> = {
  name: 'node-history',
  format: 1,
  schema: segmentSchema,
};

export function entryKey(entry: Entry): string {
  return 'at' in entry ? `use ${entry.tokenId}` : fetchKey(entry);
}

export function orderOf(entry: Entry): number {
  return entry.orderedAt ?? ('at' in entry ? entry.at : entry.fetchedAt);
}

/** Says whether `next` takes the place of the entry that is known under its key. */
export function replaces(next: Entry, known: Entry | undefined): boolean {
  if (!known) return true;
  if ('at' in next) return 'at' in known && orderOf(next) > orderOf(known);
  return !('at' in known) && replacesFetch(next, known);
}

/**
 * Adds entries to the newest segment, unless that is `except`, and to as many new ones as they
 * need. Safe to repeat.
 */
export async function append(
  segments: Collection<Segment>,
  entries: Entry[],
  since: number,
  except?: string,
): Promise<void> {
  let key = [...segments.records.keys()].sort().at(-1) ?? keyAfter('0');
  if (key === except) key = keyAfter(key);
  for (let rest = entries; rest.length > 0; key = keyAfter(key)) {
    let taken = 0;
    await segments.update(key, (stored) => {
      const filled = fill(stored?.entries ?? [], rest);
      taken = filled.taken;
      if (taken === 0) return undefined;
      return { since: Math.min(since, stored?.since ?? since), entries: filled.entries };
    });
    rest = rest.slice(taken);
  }
}

/** Deletes a segment, unless another replica has added to it since it was read. */
export async function remove(
  segments: Collection<Segment>,
  key: string,
  read: Segment,
): Promise<void> {
  await segments.update(key, (stored) => (isDeepStrictEqual(stored, read) ? null : undefined));
}

function fill(stored: Entry[], added: Entry[]): { entries: Entry[]; taken: number } {
  const sizeOf = (value: unknown): number => Buffer.byteLength(JSON.stringify(value));
  const byKey = new Map(stored.map((entry) => [entryKey(entry), entry]));
  let bytes = sizeOf(stored);
  let taken = 0;
  for (const entry of added) {
    if (bytes >= SEGMENT_BYTES) break;
    taken++;
    const known = byKey.get(entryKey(entry));
    if (!replaces(entry, known)) continue;
    byKey.set(entryKey(entry), entry);
    bytes += sizeOf(entry) - (known ? sizeOf(known) : 0);
  }
  return { entries: [...byKey.values()], taken };
}

/** The random part keeps a damaged segment, which cannot be written, from blocking its number. */
function keyAfter(key: string): string {
  const sequence = String(parseInt(key, 10) + 1).padStart(SEQUENCE_DIGITS, '0');
  return `${sequence}-${randomUUID().slice(0, 8)}`;
}
