// What is stored about tokens. The rules that act on these records are in `src/tokens`.

export interface CurrentToken {
  /** Kept in the clear, because user data must contain it. */
  secret: string;
  issuedAt?: number | undefined;
}

export interface PreviousToken {
  digest: string;
  issuedAt?: number | undefined;
  /** When it ends or ended. Absent if another server replaced it: the next rotation decides. */
  expiresAt?: number | undefined;
  /** Written down so that no clock, however wrong, brings the token back. */
  ended?: 'expired' | 'revoked' | undefined;
}

/** The tokens that all nodes of a pool share. */
export interface Keyring {
  current?: CurrentToken | undefined;
  /** Newest first. */
  previous: PreviousToken[];
}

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
