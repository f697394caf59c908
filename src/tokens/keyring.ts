import { digestOf } from '../base/digest.ts';
import { isRevoked, type Keyring, type PreviousToken } from '../pools/token-records.ts';
import { KEEP_ENDED_MS, mintSecret, type TokenState } from './token.ts';

/** HyperShift's rotation period, and so the time that it leaves a replaced token working. */
export const DEFAULT_GRACE_MS = 19_800_000;

/** Bounds the record of a pool that is rotated in a loop. Live tokens are never dropped. */
const MAX_ENDED_TOKENS = 200;

export function newKeyring(now: number): Keyring {
  return { current: { secret: mintSecret(), issuedAt: now }, previous: [] };
}

export function previousState(token: PreviousToken, now: number): TokenState {
  return token.ended ?? (now >= (token.expiresAt ?? Infinity) ? 'expired' : 'live');
}

/** However short the period of a timed rotation, a node that is booting keeps a working token. */
export function graceAfterTimedRotation(periodMs = 0): number {
  return Math.max(periodMs, DEFAULT_GRACE_MS);
}

/** Whether a replaced token has yet to be given an end. */
export function hasOpenGrace({ previous }: Keyring): boolean {
  return previous.some(({ expiresAt }) => expiresAt === undefined);
}

/** Gives an end to each replaced token that has none. */
export function endGraceAt({ current, previous }: Keyring, expiresAt: number): Keyring {
  return {
    current,
    previous: previous.map((token) =>
      token.expiresAt === undefined ? { ...token, expiresAt } : token,
    ),
  };
}

/**
 * Makes `secret` current. Tokens replaced earlier keep the grace periods that they were given. With
 * a grace of Infinity, the replaced token works until `endGraceAt` is applied.
 */
export function rotate(keyring: Keyring, secret: string, graceMs: number, now: number): Keyring {
  const inheritedEnd = (keyring.current?.issuedAt ?? now) + DEFAULT_GRACE_MS;
  return replaceCurrent(endGraceAt(keyring, inheritedEnd), secret, graceMs, now);
}

function replaceCurrent(keyring: Keyring, secret: string, graceMs: number, now: number): Keyring {
  const { current } = keyring;
  let { previous } = keyring;
  const digest = current && digestOf(current.secret);
  if (digest && !isRevoked(keyring, digest)) {
    const replaced: PreviousToken = {
      digest,
      issuedAt: current.issuedAt,
      expiresAt: graceMs === Infinity ? undefined : now + graceMs,
    };
    if (graceMs === 0) replaced.ended = 'expired';
    previous = [replaced, ...previous.filter((token) => token.digest !== digest)];
  }
  // `now` is unconfirmed, so this only bounds the number of ended tokens.
  return prune({ current: { secret, issuedAt: now }, previous }, -Infinity);
}

/**
 * Ends a token now. If it is the current one, `replacement` takes its place in the same step. That
 * gives an end to the replaced tokens that have none, as `rotate` does, unless `keepsOpenGrace`.
 */
export function revoke(
  keyring: Keyring,
  digest: string,
  replacement: string,
  now: number,
  { keepsOpenGrace = false } = {},
): Keyring {
  const replace = keepsOpenGrace ? replaceCurrent : rotate;
  const isCurrent = keyring.current && digestOf(keyring.current.secret) === digest;
  const { current, previous } = isCurrent ? replace(keyring, replacement, 0, now) : keyring;
  return {
    current,
    previous: previous.map((token) =>
      token.digest === digest ? { ...token, expiresAt: now, ended: 'revoked' } : token,
    ),
  };
}

/** Marks the tokens whose grace was over at the confirmed time `now`, and forgets old ones. */
export function prune(keyring: Keyring, now: number): Keyring {
  const kept = { expired: 0, revoked: 0 };
  const previous = keyring.previous.flatMap((token): PreviousToken[] => {
    if (previousState(token, now) === 'live') return [token];
    const ended = { ...token, ended: token.ended ?? 'expired' };
    return now >= nextChangeAt(ended) || ++kept[ended.ended] > MAX_ENDED_TOKENS ? [] : [ended];
  });
  return { current: keyring.current, previous };
}

/** Returns the first moment at which `prune` would change the keyring, or Infinity. */
export function pruneDueAt(keyring: Keyring): number {
  return keyring.previous.reduce((due, token) => Math.min(due, nextChangeAt(token)), Infinity);
}

function nextChangeAt({ expiresAt = Infinity, ended }: PreviousToken): number {
  // A sync from git may write a revoked token back at any time, so it is never pruned by age.
  if (ended === 'revoked') return Infinity;
  return ended ? expiresAt + KEEP_ENDED_MS : expiresAt;
}
