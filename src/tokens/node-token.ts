import type { OwnToken } from '../pools/token-records.ts';
import type { TokenState } from './token.ts';

export function nodeTokenState(token: OwnToken, now: number): TokenState {
  return token.ended?.as ?? (now >= (token.expiresAt ?? Infinity) ? 'expired' : 'live');
}

/** Returns the token after one more use, or undefined if it has none left. */
export function spend<T extends OwnToken>(token: T, now: number): T | undefined {
  if (nodeTokenState(token, now) !== 'live') return undefined;
  const uses = token.uses + 1;
  const spent = uses >= (token.maxUses ?? Infinity);
  return { ...token, uses, ended: spent ? { as: 'spent', at: now } : undefined };
}

/** Whether the token is spent, but may yet get a use back. */
export function awaitsClaims({ ended, claims }: OwnToken): boolean {
  return ended?.as === 'spent' && claims !== undefined && claims.open.length > 0;
}

/** Spends a use under the claim `id`. Repeating it spends no second use. */
export function openClaim<T extends OwnToken>(token: T, id: string, now: number): T | undefined {
  const open = token.claims?.open ?? [];
  if (open.includes(id)) return token;
  const spent = spend(token, now);
  return spent && { ...spent, claims: { ...token.claims, open: [...open, id] } };
}

/** Makes the use of claim `id` final. */
export function confirmClaim<T extends OwnToken>(token: T, id: string): T | undefined {
  return token.claims?.open.includes(id) ? closeClaim(token, id) : undefined;
}

/**
 * Gives the use of claim `id` back. The token changes even if it has no such claim, because the
 * write that opens the claim may still be under way, and must then fail as a conflict.
 */
export function refundClaim<T extends OwnToken>(token: T, id: string): T | undefined {
  if (token.ended?.as === 'revoked') return undefined;
  const closed = closeClaim(token, id);
  if (!token.claims?.open.includes(id)) return closed;
  return { ...closed, uses: token.uses - 1, ended: undefined };
}

/** Ends the token for good, or returns undefined if it has so ended already. */
export function revokeNodeToken<T extends OwnToken>(token: T, now: number): T | undefined {
  if (token.ended && !awaitsClaims(token)) return undefined;
  return { ...token, ended: { as: 'revoked', at: now }, claims: undefined };
}

/** Spends the token for good, whatever uses are left, or returns undefined if it has so ended. */
export function endAtCheckIn<T extends OwnToken>(token: T, now: number): T | undefined {
  if (token.ended && !awaitsClaims(token)) return undefined;
  return { ...token, ended: token.ended ?? { as: 'spent', at: now }, claims: undefined };
}

function closeClaim<T extends OwnToken>(token: T, id: string): T {
  const open = token.claims?.open.filter((other) => other !== id) ?? [];
  return { ...token, claims: { open, lastClosed: id } };
}
