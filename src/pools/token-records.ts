// What is stored about tokens. The rules that change these records are in `src/tokens`.
// A change to a schema here is a new format: see `RECORD_FORMATS`.
import * as z from 'zod';
import { DIGEST } from '../base/digest.ts';

const currentTokenSchema = z.strictObject({
  /** The secret is stored in the clear, because user data must contain it. */
  secret: z.string().min(1),
  issuedAt: z.number().optional(),
});

const previousTokenSchema = z.strictObject({
  digest: z.string().regex(DIGEST),
  issuedAt: z.number().optional(),
  /**
   * If another server replaced the token, this is absent until the next rotation sets it. After a
   * timed rotation, it is absent until the user-data Secret holds the new token.
   */
  expiresAt: z.number().optional(),
  /** The end is stored so that no clock, however wrong, brings the token back. */
  ended: z.enum(['expired', 'revoked']).optional(),
});
export type PreviousToken = z.output<typeof previousTokenSchema>;

export const keyringSchema = z.strictObject({
  current: currentTokenSchema.optional(),
  /** The replaced tokens, newest first. */
  previous: z.array(previousTokenSchema),
});
/** The tokens that all nodes of a pool share. */
export type Keyring = z.output<typeof keyringSchema>;

/** A token for one node, or a few. */
export interface NodeToken extends OwnToken {
  pool: string;
  /** The token ends with its pool, even if another pool takes the name. */
  poolUid: string;
}

/** A token for one machine, which gets whatever the inventory says at the time of the request. */
export interface MachineToken extends OwnToken {
  machine: string;
  /** Whether the machine took the token at network boot, in its install window. */
  fromWindow?: boolean | undefined;
}

/** A token that a pool's nodes do not share. Only its digest is ever stored. */
export interface OwnToken {
  digest: string;
  issuedAt: number;
  expiresAt?: number | undefined;
  maxUses?: number | undefined;
  /** Uses are counted only when `maxUses` is set. */
  uses: number;
  ended?: { as: 'revoked' | 'spent'; at: number } | undefined;
  hostname?: string | undefined;
  /** The text of an Ignition fragment, merged over the pool's payload. */
  config?: string | undefined;
  /** The claims are stored beside the token's record, in the same write. */
  claims?: UseClaims | undefined;
}

export const useClaimsSchema = z.strictObject({
  open: z.array(z.string()),
  /** Closing a claim sets this, so that it is a write even if the claim was never stored. */
  lastClosed: z.string().optional(),
});
/** The counted uses of which it is not yet stored whether their payload was sent. */
export type UseClaims = z.output<typeof useClaimsSchema>;

/** A revoked token stays revoked even if it is made current again, as a sync from git would do. */
export function isRevoked({ previous }: Keyring, digest: string): boolean {
  return previous.some((token) => token.digest === digest && token.ended === 'revoked');
}
