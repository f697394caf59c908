import * as z from 'zod';
import { DIGEST } from '../base/digest.ts';
import { tryParseJson } from '../base/json.ts';
import type { PoolRecord } from '../pools/pool.ts';
import type { NodeToken } from '../pools/token-records.ts';

/**
 * Every kind of stored record, with the format number that this version writes. Raising a number
 * locks older servers out of that kind, and any change to a schema, even a new field, must raise
 * it. So new data goes in a new kind, which older servers leave alone: see docs/stored-formats.md.
 */
export const RECORD_FORMATS = {
  manifest: 1,
  pool: 1,
  'node-token': 1,
  'use-claims': 1,
  'pending-end': 1,
  payload: 1,
  credential: 1,
  sync: 1,
};

/** One of the kinds above, or the kind of a collection, which carries its own format number. */
export type RecordKind = keyof typeof RECORD_FORMATS | { name: string; format: number };

export function formatOf(kind: RecordKind): number {
  return typeof kind === 'string' ? RECORD_FORMATS[kind] : kind.format;
}

/** Requires a schema for each field of `T`, so that the type and its schema cannot drift. */
type Fields<T> = { [K in keyof Required<T>]: z.ZodType<T[K]> };

const time = z.number();

export const nodeTokenSchema = z.strictObject({
  digest: z.string().regex(DIGEST),
  pool: z.string(),
  poolUid: z.string(),
  issuedAt: time,
  expiresAt: time.optional(),
  maxUses: z.number().optional(),
  uses: z.number(),
  ended: z.strictObject({ as: z.enum(['revoked', 'spent']), at: time }).optional(),
  hostname: z.string().optional(),
  config: z.string().optional(),
} satisfies Fields<Omit<NodeToken, 'claims'>>);

/** Picks the fields of a node token that belong in its record. */
export function nodeTokenRecordOf(token: NodeToken): NodeToken {
  const record = { ...token };
  delete record.claims;
  return record;
}

/** Picks the fields of a pool that are stored. */
export function recordOf(pool: PoolRecord): PoolRecord {
  const { keyring, render, failure, renderRequest, renderAnswer } = pool;
  const record = { keyring, render, failure, renderRequest, renderAnswer };
  return record satisfies Record<keyof PoolRecord, unknown>;
}

/** Gives one line of JSON. Throws for a value that `decodeRecord` would report as damaged. */
export function encodeRecord<T extends object>(
  kind: RecordKind,
  schema: z.ZodType<T>,
  value: T,
): string {
  return `${JSON.stringify({ format: formatOf(kind), ...schema.parse(value) })}\n`;
}

/** `problem` completes a sentence that starts with the record's name, and quotes none of it. */
export type Decoded<T> = { kind: 'ok'; value: T } | { kind: 'damaged' | 'newer'; problem: string };

const envelope = z.looseObject({ format: z.number().min(1) });

export function decodeRecord<T>(kind: RecordKind, schema: z.ZodType<T>, text: string): Decoded<T> {
  const json = tryParseJson(text);
  if (json === undefined) return { kind: 'damaged', problem: 'is damaged: not JSON' };
  const stored = envelope.safeParse(json).data;
  if (!stored) return { kind: 'damaged', problem: 'is damaged: no format version' };
  const { format, ...fields } = stored;
  const supported = formatOf(kind);
  if (format > supported) {
    const problem = `has format ${format}, from a newer Pilotlight; this one reads format ${supported}`;
    return { kind: 'newer', problem };
  }
  const { data, error } = schema.safeParse(fields);
  if (!error) return { kind: 'ok', value: data };
  const field = error.issues[0]?.path.join('.');
  return { kind: 'damaged', problem: `is damaged: ${field ? `bad ${field}` : 'unknown field'}` };
}
