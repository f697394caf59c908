import { digestOf } from '../base/digest.ts';
import { addUntilAborted } from '../base/listeners.ts';
import { MachineIndex } from './machine-index.ts';
import type { Machine } from './machine.ts';
import type { Pool } from './pool.ts';
import {
  isRevoked,
  type MachineToken,
  type NodeToken,
  type PreviousToken,
} from './token-records.ts';

/** Ties a token, known by its digest, to a pool that has or had it. */
export type TokenBinding = { pool: Pool; digest: string } & (
  | { kind: 'current' }
  | { kind: 'previous'; token: PreviousToken }
  | { kind: 'node'; token: NodeToken; machine?: undefined }
  | { kind: 'node'; token: MachineToken; machine: Machine }
);

/** Called after a pool, or one of its tokens or machines, changed. `before` is the pool as it was. */
export type PoolListener = (name: string, before: Pool | undefined) => void;

/** Returns the tokens that a pool's nodes share: the current and previous ones, each once. */
export function sharedBindings(pool: Pool): TokenBinding[] {
  const { current, previous } = pool.keyring;
  const bindings = previous.map((token): TokenBinding => {
    return { kind: 'previous', pool, digest: token.digest, token };
  });
  if (!current) return bindings;
  const digest = digestOf(current.secret);
  if (isRevoked(pool.keyring, digest)) return bindings;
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
  readonly machines = new MachineIndex((name) => this.#notify(name, this.#pools.get(name)));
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

  /** Returns the node tokens of one pool name, or of all. Those of deleted pools are included. */
  nodeTokens(poolName?: string): NodeToken[] {
    const tokens = poolName === undefined ? this.#nodeTokens : this.#nodeTokensByPool.get(poolName);
    return [...(tokens?.values() ?? [])];
  }

  /** Returns a token's bindings, ended ones too. More than one means that pools share it. */
  bindings(digest: string): readonly TokenBinding[] {
    const shared = this.#shared.get(digest) ?? [];
    const token = this.#nodeTokens.get(digest);
    if (!token) return shared.length > 0 ? shared : this.#machineBindings(digest);
    const pool = this.#pools.get(token.pool);
    if (pool?.uid !== token.poolUid) return shared;
    return [...shared, { kind: 'node', pool, digest, token }];
  }

  /** Returns every token that a pool has or lately had: current, previous, node, then machine tokens. */
  bindingsOf(pool: Pool): TokenBinding[] {
    const nodeBindings = this.nodeTokens(pool.name)
      .filter((token) => token.poolUid === pool.uid)
      .sort((a, b) => b.issuedAt - a.issuedAt)
      .map((token): TokenBinding => ({ kind: 'node', pool, digest: token.digest, token }));
    const machineBindings = this.machines
      .ofPool(pool.name)
      .flatMap(({ name }) => this.machines.tokens(name))
      .flatMap(({ digest }) => this.#machineBindings(digest));
    return [...sharedBindings(pool), ...nodeBindings, ...machineBindings];
  }

  /** Listeners run synchronously and must not throw. */
  subscribe(listener: PoolListener, signal: AbortSignal): void {
    addUntilAborted(this.#listeners, listener, signal);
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
    this.#notify(token.pool, this.#pools.get(token.pool));
  }

  removeNodeToken(digest: string): void {
    const token = this.#nodeTokens.get(digest);
    if (!token) return;
    this.#nodeTokens.delete(digest);
    const ofPool = this.#nodeTokensByPool.get(token.pool);
    ofPool?.delete(digest);
    if (ofPool?.size === 0) this.#nodeTokensByPool.delete(token.pool);
    this.#notify(token.pool, this.#pools.get(token.pool));
  }

  /** A machine's token is bound only while the machine is in the inventory and its pool exists. */
  #machineBindings(digest: string): TokenBinding[] {
    const token = this.machines.token(digest);
    const machine = token && this.machines.get(token.machine);
    const pool = machine && this.#pools.get(machine.pool);
    return token && machine && pool ? [{ kind: 'node', pool, digest, token, machine }] : [];
  }

  #replacePool(name: string, pool: Pool | undefined): void {
    const before = this.#pools.get(name);
    // A pool that starts or stops sharing a token with this one has changed too.
    const alsoChanged = new Set<Pool>();
    const otherBindings = (digest: string): TokenBinding[] => {
      const others = this.#shared.get(digest)?.filter((other) => other.pool.name !== name) ?? [];
      for (const binding of others) alsoChanged.add(binding.pool);
      return others;
    };

    for (const { digest } of before ? sharedBindings(before) : []) {
      const others = otherBindings(digest);
      if (others.length > 0) this.#shared.set(digest, others);
      else this.#shared.delete(digest);
    }
    for (const binding of pool ? sharedBindings(pool) : []) {
      this.#shared.set(binding.digest, [...otherBindings(binding.digest), binding]);
    }
    if (pool) this.#pools.set(name, pool);
    else this.#pools.delete(name);

    this.#notify(name, before);
    for (const other of alsoChanged) this.#notify(other.name, other);
  }

  #notify(name: string, before: Pool | undefined): void {
    for (const listener of this.#listeners) listener(name, before);
  }
}
