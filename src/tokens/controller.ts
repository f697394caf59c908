import type { Logger } from 'pino';
import { ignoreNotFound, messageOf } from '../base/errors.ts';
import { WorkQueue } from '../base/work-queue.ts';
import type { NamespaceOf } from '../pools/namespace-of.ts';
import type { Pool } from '../pools/pool.ts';
import type { NodeToken } from '../pools/token-records.ts';
import {
  DEFAULT_GRACE_MS,
  graceAfterTimedRotation,
  hasOpenGrace,
  newKeyring,
  prune,
  pruneDueAt,
} from './keyring.ts';
import type { TokenService, TokenStore } from './service.ts';
import { KEEP_ENDED_MS } from './token.ts';

/** The sweep is delayed so that many node tokens created in a row cause only one. */
const SWEEP_DELAY_MS = 1000;
/** A restore from backup may bring node tokens back before their pool. */
const KEEP_ORPHANS_MS = 3_600_000;
/** A wait for a date is cut into steps, because the clock may be set or confirmed meanwhile. */
const CHECK_CLOCK_EVERY_MS = 60_000;

export interface TokenControllerOptions {
  store: TokenStore;
  tokens: TokenService;
  log: Logger;
  /** Applies to all pools; 0 is never. If absent, only managed ones rotate, as HyperShift's do. */
  rotateEveryMs?: number | undefined;
  namespaceOf?: NamespaceOf | undefined;
}

/** Until `signal` aborts, mints missing tokens, rotates on schedule and deletes what has expired. */
export async function runTokenController(
  options: TokenControllerOptions,
  signal: AbortSignal,
): Promise<void> {
  const { store, log } = options;
  const { index } = store;
  const queue = new WorkQueue(signal, options.namespaceOf);
  const upkeep = new Upkeep(options, signal);

  index.subscribe((name, before) => {
    queue.addAfter(name, before === index.pool(name) ? SWEEP_DELAY_MS : 0);
  }, signal);
  for (const { name } of index.pools()) queue.add(name);
  for (const { pool } of index.nodeTokens()) queue.add(pool);

  const reconcile = async (name: string): Promise<void> => {
    const waitMs = Math.min(await upkeep.tendPool(name), await upkeep.sweepNodeTokens(name));
    queue.addAfter(name, waitMs);
  };
  const onFirstFailure = (pool: string, error: unknown): void =>
    log.warn({ pool, cause: messageOf(error) }, 'upkeep failed; retrying');
  await queue.reconcile({ concurrency: 4, maxDelayMs: 30_000, onFirstFailure }, (name) =>
    reconcile(name).catch(ignoreNotFound),
  );
}

/** Makes the writes that fall due with time. None rests on one reading of the system's clock. */
class Upkeep {
  readonly #options: TokenControllerOptions;
  readonly #signal: AbortSignal;
  /** The monotonic time at which each token was first seen without its pool. */
  readonly #orphanedAt = new WeakMap<NodeToken, number>();
  /** Each pool's current token, with the monotonic time at which it was first seen. */
  readonly #current = new Map<string, { secret: string; seenAt: number }>();

  constructor(options: TokenControllerOptions, signal: AbortSignal) {
    this.#options = options;
    this.#signal = signal;
  }

  /** Makes the most urgent write, which queues the pool again, or returns the wait for the next. */
  async tendPool(name: string): Promise<number> {
    const { store, tokens, log } = this.#options;
    const pool = store.index.pool(name);
    if (!pool) {
      this.#current.delete(name);
      return Infinity;
    }
    const now = tokens.clock.confirmed();
    const isExpired = (stored: Pool): boolean => now >= (stored.expiresAt ?? Infinity);
    const needsToken = (stored: Pool): boolean => !stored.keyring.current && !stored.tokenProblem;
    const needsPruning = (stored: Pool): boolean => now >= pruneDueAt(stored.keyring);
    const rotateInMs = this.#rotationDueInMs(pool, now);

    if (isExpired(pool)) {
      if (await store.pools.delete(name, isExpired))
        log.info({ pool: name }, 'expired pool deleted');
    } else if (needsToken(pool)) {
      await store.pools.update(name, (stored) => {
        if (!needsToken(stored)) return undefined;
        return { keyring: { ...newKeyring(Date.now()), previous: stored.keyring.previous } };
      });
    } else if (needsPruning(pool)) {
      // Pruning precedes a rotation, since it makes room in a record that is full.
      await store.pools.update(name, (stored) =>
        needsPruning(stored) ? { keyring: prune(stored.keyring, now) } : undefined,
      );
    } else if (rotateInMs <= 0) {
      await this.#rotate(pool, now);
    } else {
      const next = Math.min(pool.expiresAt ?? Infinity, pruneDueAt(pool.keyring));
      return Math.min(rotateInMs, waitFor(next, now));
    }
    return Infinity;
  }

  /** Deletes the node tokens that ended long ago, and returns the wait until the next is due. */
  async sweepNodeTokens(name: string): Promise<number> {
    const { store, tokens } = this.#options;
    const now = tokens.clock.confirmed();
    const dueInMs = (token: NodeToken): number => {
      if (token.poolUid === store.index.pool(name)?.uid) {
        this.#orphanedAt.delete(token);
        return waitFor((token.ended?.at ?? token.expiresAt ?? Infinity) + KEEP_ENDED_MS, now);
      }
      const since = this.#orphanedAt.get(token) ?? performance.now();
      this.#orphanedAt.set(token, since);
      return since + KEEP_ORPHANS_MS - performance.now();
    };

    if (store.index.nodeTokens(name).some((token) => dueInMs(token) <= 0)) await store.sync();
    let next = Infinity;
    for (const token of store.index.nodeTokens(name)) {
      if (this.#signal.aborted) break;
      const waitMs = dueInMs(token);
      if (waitMs <= 0) await store.nodeTokens.delete(token.digest);
      else next = Math.min(next, waitMs);
    }
    return next;
  }

  /** A token is due once the confirmed time says so, or once it has been seen for a whole period. */
  #rotationDueInMs(pool: Pool, now: number): number {
    const periodMs = this.#periodOf(pool);
    const { current } = pool.keyring;
    if (periodMs === 0 || !current || ['missing', 'unread'].includes(pool.source.kind))
      return Infinity;
    // The user-data Secret does not hold the token of the last rotation yet.
    if (pool.userDataSecret && hasOpenGrace(pool.keyring)) return Infinity;
    let seen = this.#current.get(pool.name);
    if (seen?.secret !== current.secret) {
      seen = { secret: current.secret, seenAt: performance.now() };
      this.#current.set(pool.name, seen);
    }
    const byDate = waitFor((current.issuedAt ?? 0) + periodMs, now);
    return Math.min(byDate, seen.seenAt + periodMs - performance.now());
  }

  async #rotate(pool: Pool, now: number): Promise<void> {
    const { tokens, log } = this.#options;
    // The clock may be behind, so the grace period starts no earlier than the rotation was due.
    const dueAt = (pool.keyring.current?.issuedAt ?? 0) + this.#periodOf(pool);
    const behindMs = Math.ceil(Math.max(dueAt, tokens.clock.latest()) - Date.now());
    // Whoever writes the new token into a user-data Secret starts the grace period afterwards.
    const graceMs = pool.userDataSecret
      ? Infinity
      : graceAfterTimedRotation(this.#periodOf(pool)) + Math.max(behindMs, 0);
    const isDue = (stored: Pool): boolean => this.#rotationDueInMs(stored, now) <= 0;
    const { minted, rotated } = await tokens.rotate(pool.name, graceMs, isDue);
    if (rotated) log.info({ pool: pool.name, tokenId: minted.id }, 'token rotated on time');
  }

  #periodOf(pool: Pool): number {
    return (
      pool.rotateEveryMs ?? this.#options.rotateEveryMs ?? (pool.managed ? DEFAULT_GRACE_MS : 0)
    );
  }
}

/** Returns the wait from the confirmed time `now` until `time`, which is Infinity only for never. */
function waitFor(time: number, now: number): number {
  return time === Infinity ? Infinity : Math.min(time - now, CHECK_CLOCK_EVERY_MS);
}
