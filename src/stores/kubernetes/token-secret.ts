import * as z from 'zod';
import { digestOf } from '../../base/digest.ts';
import { type Pool, poolRecordSchema } from '../../pools/pool.ts';
import type { Source } from '../../pools/source.ts';
import { isRevoked, type Keyring } from '../../pools/token-records.ts';
import { failureOfInvalid } from '../../render/planner.ts';
import { previousState } from '../../tokens/keyring.ts';
import { type Decoded, decodeRecord, encodeRecord, recordOf } from '../records.ts';
import { checkRoomToRotate, shrink } from './keyring-room.ts';
import {
  type Edits,
  MAX_SECRET_BYTES,
  type Metadata,
  RECORD_KEY,
  type Secret,
  sizeAfter,
  textAt,
} from './secret.ts';
import { haveSameSource, invalidSource, sourceOf } from './source.ts';

const HYPERSHIFT = 'hypershift.openshift.io';
const MARKER = `${HYPERSHIFT}/ignition-config`;
const NODE_POOL = `${HYPERSHIFT}/nodePool`;
const GENERATED_AT = `${HYPERSHIFT}/last-token-generation-time`;
const EXPIRES_AT = `${HYPERSHIFT}/ignition-token-expiration-timestamp`;
export const UPGRADE_TYPE = `${HYPERSHIFT}/node-pool-upgrade-type`;
export const REACHED = `${HYPERSHIFT}/ignition-reached`;

export const MAX_MESSAGE_LENGTH = 2000;
/** Room for `reason` and `message`, so that what else fits does not depend on them. */
export const STATUS_BYTES = 4 * MAX_MESSAGE_LENGTH;
const RECORD_ROOM_BYTES = 16 * 1024;

/** The current token is not repeated here: the key `token` holds it, whoever wrote that. */
const storedSchema = poolRecordSchema.omit({ keyring: true }).extend({
  name: z.string(),
  uid: z.string(),
  previous: poolRecordSchema.shape.keyring.shape.previous,
  /** The digests of the first and the latest token in an unbroken run of our own rotations. */
  rotated: z.strictObject({ from: z.string(), to: z.string() }).optional(),
});
type Stored = z.infer<typeof storedSchema>;

const rfc3339 = z.iso.datetime({ offset: true });

/** One version of a token Secret, and the pool that it stands for. */
export interface ParsedSecret {
  secret: Secret;
  pool: Pool;
  rotated: Stored['rotated'];
  /** Set if the Secret holds a record that this version cannot read, and so must not touch. */
  damage: string | undefined;
  /** Why the Secret's data cannot be changed: it is damaged, immutable or too large. */
  unwritable: string | undefined;
  /** Why nothing can be rendered, whatever the config. */
  problem: string | undefined;
}

export function isTokenSecret({ annotations }: Metadata): boolean {
  return annotations?.[MARKER] !== undefined;
}

/** The result depends on the Secret alone, so replicas agree. `before` is just a cache. */
export function readTokenSecret(secret: Secret, before?: ParsedSecret): ParsedSecret {
  const { name, annotations = {} } = secret.metadata;
  const decoded = decodeStored(secret);
  const damage =
    decoded && decoded.kind !== 'ok'
      ? `key ${RECORD_KEY} of Secret ${name} ${decoded.problem}`
      : undefined;
  // A copy under another name is a new pool. One restored from a backup is the old one.
  const stored = decoded?.kind === 'ok' && decoded.value.name === name ? decoded.value : undefined;
  const keyring = keyringOf(secret, stored);

  const expiresAt = parseTime(annotations[EXPIRES_AT]);
  const badExpiry = EXPIRES_AT in annotations && expiresAt === undefined;
  const unwritable = damage ?? whyUnwritable(secret);
  const problem = unwritable ?? (badExpiry ? `${EXPIRES_AT} is not an RFC 3339 time` : undefined);

  const unchanged = before && before.problem === problem && haveSameSource(before.secret, secret);
  const read = (): Source => (problem ? invalidSource(secret, problem) : sourceOf(secret));

  const pool: Pool = {
    ...recordOf({ ...stored, keyring }),
    // The pool may be meant to have expired, so its nodes wait until the time is corrected.
    ...(badExpiry && { render: undefined }),
    ...(unwritable && { failure: failureOfInvalid(unwritable) }),
    name,
    uid: stored?.uid ?? secret.metadata.uid,
    source: unchanged ? before.pool.source : read(),
    expiresAt,
    managed: Boolean(annotations[NODE_POOL]),
    nodePool: annotations[NODE_POOL],
    tokenProblem: tokenProblemOf(secret, keyring),
  };
  return { secret, pool, rotated: stored?.rotated, damage, unwritable, problem };
}

/** Returns the edits that store `pool` in the Secret. */
export function recordEdits(parsed: ParsedSecret, pool: Pool, now: number): Edits {
  const { secret } = parsed;
  const { keyring, ...results } = recordOf(pool);
  // A previous token without an expiry is not stored: `keyringOf` derives it on each read.
  const previous = keyring.previous.filter(({ expiresAt }) => expiresAt !== undefined);
  const rotated = rotatedAfter(parsed, keyring);
  const stored = { name: pool.name, uid: pool.uid, previous, rotated, ...results };

  const token = textAt(secret, 'token');
  const isLive = (candidate: string | undefined): boolean => {
    const digest = candidate === undefined ? undefined : digestOf(candidate);
    return keyring.previous.some(
      (one) => one.digest === digest && previousState(one, now) === 'live',
    );
  };
  const { current } = keyring;
  const replaced = current !== undefined && current.secret !== token;
  const candidates = [replaced ? token : undefined, textAt(secret, 'old_token')];
  const data = {
    [RECORD_KEY]: encodeRecord('pool', storedSchema, stored),
    ...(replaced && { token: current.secret }),
    old_token: candidates.find(isLive) ?? null,
  };

  // The copy for in-place upgrades is not counted, since it gives way to the record.
  const size = sizeAfter(secret, { ...data, payload: null, reason: null, message: null });
  const freeBytes = MAX_SECRET_BYTES - STATUS_BYTES - size;
  if (replaced && isLive(token)) checkRoomToRotate(pool.name, previous, freeBytes);
  if (freeBytes < 0) {
    data[RECORD_KEY] = encodeRecord('pool', storedSchema, shrunk(stored, -freeBytes));
  }
  return {
    annotations: replaced
      ? { [GENERATED_AT]: new Date(current.issuedAt ?? now).toISOString() }
      : {},
    data,
  };
}

function shrunk(stored: Stored, bytes: number): Stored {
  const previous = shrink(stored.previous, bytes);
  const hasLatest = (tokens: Stored['previous']): boolean =>
    tokens.some(({ digest }) => digest === stored.rotated?.to);
  // `keyringOf` would take a forgotten token that `rotated` still names for a live one.
  const forgotten = hasLatest(stored.previous) && !hasLatest(previous);
  return { ...stored, previous, rotated: forgotten ? undefined : stored.rotated };
}

function rotatedAfter({ pool, rotated }: ParsedSecret, { current }: Keyring): Stored['rotated'] {
  const oldToken = pool.keyring.current?.secret;
  if (oldToken === undefined || !current || current.secret === oldToken) return rotated;
  const from = rotated?.to === digestOf(oldToken) ? rotated.from : digestOf(oldToken);
  return { from, to: digestOf(current.secret) };
}

function decodeStored(secret: Secret): Decoded<Stored> | undefined {
  const text = textAt(secret, RECORD_KEY);
  return text === undefined ? undefined : decodeRecord('pool', storedSchema, text);
}

function whyUnwritable(secret: Secret): string | undefined {
  const { name } = secret.metadata;
  if (secret.immutable) return `Secret ${name} is immutable, so nothing can be stored in it`;
  const ours = { [RECORD_KEY]: null, payload: null, reason: null, message: null };
  return sizeAfter(secret, ours) > MAX_SECRET_BYTES - RECORD_ROOM_BYTES
    ? `Secret ${name} is too near 1 MiB to take its status; gzip its \`config\``
    : undefined;
}

function keyringOf(secret: Secret, stored: Stored | undefined): Keyring {
  const { previous: recorded = [], rotated } = stored ?? {};
  const token = textAt(secret, 'token');
  const issuedAt = parseTime(secret.metadata.annotations?.[GENERATED_AT]);
  const old = textAt(secret, 'old_token');

  const replacedElsewhere = new Set<string>();
  // `kubectl apply` writes a manifest's token again, over the one that nodes were given since.
  if (token && digestOf(token) === rotated?.from) replacedElsewhere.add(rotated.to);
  if (old && old !== token) replacedElsewhere.add(digestOf(old));
  for (const { digest } of recorded) replacedElsewhere.delete(digest);
  return {
    current: token ? { secret: token, issuedAt } : undefined,
    previous: [...[...replacedElsewhere].map((digest) => ({ digest })), ...recorded],
  };
}

function tokenProblemOf(secret: Secret, keyring: Keyring): string | undefined {
  if (textAt(secret, 'token') === '') {
    return 'the key `token` is empty; fill it, or remove it to have a token minted';
  }
  return keyring.current && isRevoked(keyring, digestOf(keyring.current.secret))
    ? 'the key `token` holds a revoked token; remove it, or rotate'
    : undefined;
}

function parseTime(text: string | undefined): number | undefined {
  const valid = rfc3339.safeParse(text?.trim()).data;
  return valid === undefined ? undefined : Date.parse(valid);
}
