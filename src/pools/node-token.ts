import type { TokenState } from './token.ts';

/** A token for one node, or a few. Only its digest is ever stored. */
export interface NodeToken {
  digest: string;
  pool: string;
  /** The token dies with its pool, even if another pool takes the name. */
  poolUid: string;
  issuedAt: number;
  expiresAt?: number | undefined;
  maxUses?: number | undefined;
  /** Counted only when `maxUses` is set. */
  uses: number;
  ended?: { as: 'revoked' | 'spent'; at: number } | undefined;
  hostname?: string | undefined;
  /** The text of an Ignition fragment, merged over the pool's payload. */
  config?: string | undefined;
}

export function nodeTokenState(token: NodeToken, now: number): TokenState {
  return token.ended?.as ?? (now >= (token.expiresAt ?? Infinity) ? 'expired' : 'live');
}

/** The token after one more use, or undefined if it has none left. */
export function spend(token: NodeToken, now: number): NodeToken | undefined {
  if (nodeTokenState(token, now) !== 'live') return undefined;
  const uses = token.uses + 1;
  const spent = uses >= (token.maxUses ?? Infinity);
  return { ...token, uses, ended: spent ? { as: 'spent', at: now } : undefined };
}
