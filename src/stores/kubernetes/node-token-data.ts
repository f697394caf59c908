// The keys of a node token's Secret. Version 0.1.0 reads and patches only the record's key.
import * as z from 'zod';
import { type NodeToken, useClaimsSchema } from '../../pools/token-records.ts';
import { awaitsClaims } from '../../tokens/node-token.ts';
import { KEEP_ENDED_MS } from '../../tokens/token.ts';
import {
  decodeRecord,
  encodeRecord,
  nodeTokenRecordOf,
  nodeTokenSchema,
  type RecordKind,
} from '../records.ts';
import { type Edits, RECORD_KEY, type Secret, textAt } from './secret.ts';

const CLAIMS_KEY = 'claims.json';
const PENDING_END_KEY = 'pending-end.json';

/** No replica's clock is this far behind, and none deletes a token that expired so lately. */
const BACKDATE_MS = KEEP_ENDED_MS / 2;

/** When the token's last use was claimed, and the token's true expiry. */
const pendingEndSchema = z.strictObject({ spentAt: z.number(), expiresAt: z.number().optional() });

/**
 * Returns the data that stores a token. While its last use may yet be given back, the record says
 * "expired" and not "spent". Version 0.1.0 serves neither, but it stores the revocation of an
 * expired token, and reads the store again before it refuses one.
 */
export function nodeTokenData(token: NodeToken): Edits['data'] {
  const { claims, ended, expiresAt } = token;
  const pending = ended && awaitsClaims(token) ? { spentAt: ended.at, expiresAt } : undefined;
  const asExpired = pending && { ended: undefined, expiresAt: pending.spentAt - BACKDATE_MS };
  const record = { ...nodeTokenRecordOf(token), ...asExpired };
  return {
    [RECORD_KEY]: encodeRecord('node-token', nodeTokenSchema, record),
    [CLAIMS_KEY]: claims ? encodeRecord('use-claims', useClaimsSchema, claims) : null,
    [PENDING_END_KEY]: pending ? encodeRecord('pending-end', pendingEndSchema, pending) : null,
  };
}

/** Completes a record with the Secret's other keys. One that cannot be read gives no use back. */
export function nodeTokenOf(record: NodeToken, secret: Secret): NodeToken {
  const read = <T>(key: string, kind: RecordKind, schema: z.ZodType<T>): T | undefined => {
    const text = textAt(secret, key);
    const decoded = text ? decodeRecord(kind, schema, text) : undefined;
    return decoded?.kind === 'ok' ? decoded.value : undefined;
  };
  const token = { ...record, claims: read(CLAIMS_KEY, 'use-claims', useClaimsSchema) };
  const pending = read(PENDING_END_KEY, 'pending-end', pendingEndSchema);
  if (!pending) return token;
  const ended = record.ended ?? { as: 'spent', at: pending.spentAt };
  return { ...token, expiresAt: pending.expiresAt, ended };
}
