import { randomUUID } from 'node:crypto';
import { digestOf } from '../base/digest.ts';

export type TokenState = 'live' | 'expired' | 'revoked' | 'spent';

export interface MintedToken {
  id: string;
  token: string;
}

/** Ended tokens are remembered this long, so that a refusal can say why. */
export const KEEP_ENDED_MS = 24 * 3_600_000;

/** Returns a random UUID, as HyperShift mints them: 122 bits from the system's secure generator. */
export function mintSecret(): string {
  return randomUUID();
}

/** Returns a token's public name, which is safe to log and the same on every replica. */
export function tokenId(digest: string): string {
  return digest.slice(0, 12);
}

export function mintToken(): MintedToken {
  const token = mintSecret();
  return { id: tokenId(digestOf(token)), token };
}
