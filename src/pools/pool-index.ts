import { digestOf } from '../base/digest.ts';
import type { Pool } from './pool.ts';
import type { NodeToken, PreviousToken } from './token-records.ts';

/** A pool's hold on a token. */
export type TokenBinding = { pool: Pool; digest: string } & (
  | { kind: 'current' }
  | { kind: 'previous'; token: PreviousToken }
  | { kind: 'node'; token: NodeToken }
);

/** Called after a pool or one of its tokens changed. `before` is the pool as it was. */
export type PoolListener = (name: string, before: Pool | undefined) => void;

/** The current and previous tokens of a pool, each once. */
export function sharedBindings(pool: Pool): TokenBinding[] {
  const { current, previous } = pool.keyring;
  const bindings = previous.map((token): TokenBinding => {
    return { kind: 'previous', pool, digest: token.digest, token };
  });
  if (!current) return bindings;
  const digest = digestOf(current.secret);
  // Writing a revoked token back, as a sync from git would, does not revive it.
  if (previous.some((token) => token.digest === digest && token.ended === 'revoked'))
    return bindings;
  return [
    { kind: 'current', pool, digest },
    ...bindings.filter((binding) => binding.digest !== digest),
  ];
}

/**
 * A store's pools and tokens in memory, indexed so that a request costs one lookup.
 * Only the store writes to it.
 */
export class PoolIndex {
  readonly #pools = new Map<string, Pool>();
  readonly #shared = new Map<string, TokenBinding[]>();
  readonly #nodeTokens = new Map<string, NodeToken>();
  readonly #nodeTokensByPool = new Map<string, Map<string, NodeToken>>();
  readonly #listeners = new Set<PoolListener>();

  pool(name: string): Pool | undefined {
    return this.#pools.get(name);
  }

  pools(): Pool[] {
    return [...this.#pools.values()];
  }

  nodeToken(digest: string): NodeToken | undefined {
    return this.#nodeTokens.get(digest);
  }

  /** The node tokens filed under a pool name, or all of them, those of deleted pools included. */
  nodeTokens(poolName?: string): NodeToken[] {
    const tokens = poolName === undefined ? this.#nodeTokens : this.#nodeTokensByPool.get(poolName);
    return [...(tokens?.values() ?? [])];
  }

  /** Every claim on a token, ended ones too. More than one means that pools share it. */
  bindings(digest: string): readonly TokenBinding[] {
    const shared = this.#shared.get(digest) ?? [];
    const token = this.#nodeTokens.get(digest);
    const pool = token && this.#pools.get(token.pool);
    if (!token || pool?.uid !== token.poolUid) return shared;
    return [...shared, { kind: 'node', pool, digest, token }];
  }

  /** Listeners run synchronously and must not throw. */
  subscribe(listener: PoolListener, signal: AbortSignal): void {
    if (signal.aborted) return;
    this.#listeners.add(listener);
    signal.addEventListener('abort', () => this.#listeners.delete(listener), { once: true });
  }

  putPool(pool: Pool): void {
    this.#replacePool(pool.name, pool);
  }

  removePool(name: string): void {
    if (this.#pools.has(name)) this.#replacePool(name, undefined);
  }

  putNodeToken(token: NodeToken): void {
    this.#nodeTokens.set(token.digest, token);
    const ofPool = this.#nodeTokensByPool.get(token.pool) ?? new Map<string, NodeToken>();
    this.#nodeTokensByPool.set(token.pool, ofPool.set(token.digest, token));
    this.#announce(token.pool, this.#pools.get(token.pool));
  }

  removeNodeToken(digest: string): void {
    const token = this.#nodeTokens.get(digest);
    if (!token) return;
    this.#nodeTokens.delete(digest);
    const ofPool = this.#nodeTokensByPool.get(token.pool);
    ofPool?.delete(digest);
    if (ofPool?.size === 0) this.#nodeTokensByPool.delete(token.pool);
    this.#announce(token.pool, this.#pools.get(token.pool));
  }

  #replacePool(name: string, pool: Pool | undefined): void {
    const before = this.#pools.get(name);
    // A pool that starts or stops sharing a token with this one has changed too.
    const sharers = new Set<Pool>();
    const othersOn = (digest: string): TokenBinding[] => {
      const others = (this.#shared.get(digest) ?? []).filter(
        (binding) => binding.pool.name !== name,
      );
      for (const binding of others) sharers.add(binding.pool);
      return others;
    };

    for (const { digest } of before ? sharedBindings(before) : []) {
      const others = othersOn(digest);
      if (others.length > 0) this.#shared.set(digest, others);
      else this.#shared.delete(digest);
    }
    for (const binding of pool ? sharedBindings(pool) : []) {
      this.#shared.set(binding.digest, [...othersOn(binding.digest), binding]);
    }
    if (pool) this.#pools.set(name, pool);
    else this.#pools.delete(name);

    this.#announce(name, before);
    for (const sharer of sharers) this.#announce(sharer.name, sharer);
  }

  #announce(name: string, before: Pool | undefined): void {
    for (const listener of this.#listeners) listener(name, before);
  }
}
