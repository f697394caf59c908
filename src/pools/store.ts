import type { Collections } from './collection.ts';
import type { PoolIndex } from './pool-index.ts';
import type { Pool, PoolRecord, PoolState } from './pool.ts';
import type { NodeToken } from './token-records.ts';

/** A certificate and its private key, in PEM. */
export interface KeyPair {
  cert: string;
  key: string;
}

/**
 * Holds pools, tokens and payloads. A caller takes only the parts that it uses.
 *
 * A write that resolves is durable and shows in `index`. A write that cannot be done now rejects
 * with `Unavailable`. A `change` function may be called more than once, each time on a newer
 * read, and its result is written only if that read is still current. It returns undefined to
 * write nothing, and an error that it throws is passed on.
 */
export interface Store {
  readonly index: PoolIndex;
  readonly pools: PoolStore;
  readonly nodeTokens: NodeTokenStore;
  readonly payloads: PayloadStore;
  /** Holds bytes that are no payload, such as templates. Its garbage is collected separately. */
  readonly blobs: PayloadStore;
  readonly credentials: CredentialStore;
  readonly collections: Collections;
  readonly leadership: Leadership;

  /** Resolves after the first full read. From then until `close`, `index` follows the store. */
  open(signal: AbortSignal): Promise<void>;
  close(): Promise<void>;
  /** Resolves once `index` is no older than this call, or rejects with `Unavailable`. */
  sync(): Promise<void>;
  /**
   * Resolves once the source of one pool, or of every pool, is no older than this call. Unlike
   * `sync` it may read many files and wait for them to settle, so no node must wait for it. A store
   * with `namespaces` may pass over the pools that `isWanted` rejects.
   */
  readSources(
    pool: string | undefined,
    signal: AbortSignal,
    isWanted?: (pool: string) => boolean,
  ): Promise<void>;
  /** Returns the Kubernetes namespaces that a selector matches, whether or not they have pools. */
  namespaces?(): string[];
  /** Returns the time by the store's own clock, if it has one. It does no I/O. */
  now?(): number | undefined;
}

/** A pool's state depends on its plan and its revisions, of which a store knows nothing. */
export interface PoolStates {
  of(pool: Pool): PoolState;
  /** `listener` is called when states may have changed although no pool did. */
  subscribe(listener: () => void, signal: AbortSignal): void;
}

export interface PoolStore {
  /** Resolves to the pool after the change. Rejects with `NotFound` if there is no such pool. */
  update(name: string, change: (pool: Pool) => Partial<PoolRecord> | undefined): Promise<Pool>;
  /** Deletes the pool and its tokens if `condition` holds for it, and says whether it did. */
  delete(name: string, condition: (pool: Pool) => boolean): Promise<boolean>;
  /** Tells HyperShift in the background that a node got the payload. Every request may call it. */
  markReached?(pool: Pool): void;
  /** Has the store label each token Secret with its pool's state, from now on. */
  showStates?(states: PoolStates): void;
}

export interface NodeTokenStore {
  create(token: NodeToken): Promise<void>;
  /** Resolves to the token that was written: undefined if `change` declined or the token is gone. */
  update(
    digest: string,
    change: (token: NodeToken) => NodeToken | undefined,
  ): Promise<NodeToken | undefined>;
  delete(digest: string): Promise<void>;
}

export interface PayloadStore {
  /** Stores a payload. Repeating the call is safe, and repairs a damaged copy. */
  put(digest: string, bytes: Buffer): Promise<void>;
  /** Rejects with `PayloadLost` if the payload is gone or does not match its digest. */
  read(digest: string): Promise<Buffer>;
  /** Lists the digests of all stored payloads, including half-written ones. */
  list(): Promise<string[]>;
  delete(digest: string): Promise<void>;
}

export interface CredentialStore {
  /** Reads the admin token, which is minted on first use. All replicas get the same one. */
  adminToken(): Promise<string>;
  /** Reads the self-made CA, which `create` makes on first use. It is never replaced. */
  authority(create: () => Promise<KeyPair>): Promise<KeyPair>;
}

export interface Leadership {
  /**
   * Yields each time that this process becomes the leader, with a signal that aborts when it no
   * longer is. The process steps down only when the caller asks for the next term, so the caller
   * can clean up first. The iteration ends when `signal` aborts.
   */
  terms(signal: AbortSignal): AsyncIterable<AbortSignal>;
}
