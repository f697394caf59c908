import { randomUUID } from 'node:crypto';

export type TokenState = 'live' | 'expired' | 'revoked' | 'spent';

/** Ended tokens are remembered this long, so that a refusal can say why. */
export const KEEP_ENDED_MS = 24 * 3_600_000;

/** A random UUID, as HyperShift mints them: 122 bits from the system's secure generator. */
export function mintSecret(): string {
  return randomUUID();
}

/** The public name of a token, safe to log. Every replica derives the same one. */
export function tokenId(digest: string): string {
  return digest.slice(0, 12);
}
