import type { Catalog } from './catalog.ts';
import type { NodeToken } from './node-token.ts';
import type { Pool, PoolRecord } from './pool.ts';

/** A certificate and its private key, in PEM. */
export interface KeyPair {
  cert: string;
  key: string;
}

/**
 * Where pools, tokens and payloads live.
 *
 * A write that resolves is durable and shows in `catalog`. One that cannot be done now rejects
 * with `Unavailable`. A `change` function may be called more than once, each time on a newer
 * read, and its result is written only if that read is still current; it returns undefined to
 * write nothing, and what it throws is passed on.
 */
export interface Store {
  readonly catalog: Catalog;

  /** Resolves after the first full read. From then until `close`, `catalog` follows the store. */
  open(signal: AbortSignal): Promise<void>;
  close(): Promise<void>;

  /**
   * Yields each time that this process becomes the one to render and keep house, with a signal
   * that aborts when it no longer is. The role is given up only when the caller asks for the next
   * term, so the caller can clean up first. Ends when `signal` aborts.
   */
  terms(signal: AbortSignal): AsyncIterable<AbortSignal>;

  /** Resolves once `catalog` is known to be no older than this call; else `Unavailable`. */
  confirm(): Promise<void>;

  /** Resolves to the pool as it then is. Rejects with `NotFound` if there is no such pool. */
  updatePool(name: string, change: (pool: Pool) => Partial<PoolRecord> | undefined): Promise<Pool>;
  /** Deletes the pool and its tokens if `condition` holds for it, and says whether it did. */
  deletePool(name: string, condition: (pool: Pool) => boolean): Promise<boolean>;
  /** Notes in the background that a node got the pool's payload. Cheap enough for every request. */
  markReached(pool: Pool): void;

  createNodeToken(token: NodeToken): Promise<void>;
  /** Resolves to what was written: undefined if `change` declined or the token is gone. */
  updateNodeToken(
    digest: string,
    change: (token: NodeToken) => NodeToken | undefined,
  ): Promise<NodeToken | undefined>;
  deleteNodeToken(digest: string): Promise<void>;

  /** Safe to repeat, and repairs a damaged copy. */
  putPayload(digest: string, bytes: Buffer): Promise<void>;
  /** Rejects with `PayloadLost` if the payload is gone or does not match its digest. */
  readPayload(digest: string): Promise<Buffer>;
  /** The digests of all stored payloads, half-written ones included. */
  listPayloads(): Promise<string[]>;
  deletePayload(digest: string): Promise<void>;

  /** The admin token as it is stored now, minted on first use. All replicas get the same one. */
  adminToken(): Promise<string>;
  /** The self-made CA, stored from `create` on first use and never replaced. */
  authority(create: () => Promise<KeyPair>): Promise<KeyPair>;
}
