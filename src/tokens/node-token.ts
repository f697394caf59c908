import type { NodeToken } from '../pools/token-records.ts';
import type { TokenState } from './token.ts';

export function nodeTokenState(token: NodeToken, now: number): TokenState {
  return token.ended?.as ?? (now >= (token.expiresAt ?? Infinity) ? 'expired' : 'live');
}

/** Returns the token after one more use, or undefined if it has none left. */
export function spend(token: NodeToken, now: number): NodeToken | undefined {
  if (nodeTokenState(token, now) !== 'live') return undefined;
  const uses = token.uses + 1;
  const spent = uses >= (token.maxUses ?? Infinity);
  return { ...token, uses, ended: spent ? { as: 'spent', at: now } : undefined };
}
