import type { Logger } from 'pino';
import { ignoreNotFound, messageOf } from '../base/errors.ts';
import { WorkQueue } from '../base/work-queue.ts';
import type { Pool } from '../pools/pool.ts';
import type { NodeToken } from '../pools/token-records.ts';
import { DEFAULT_GRACE_MS, newKeyring, prune, pruneDueAt } from './keyring.ts';
import type { TokenService, TokenStore } from './service.ts';
import { KEEP_ENDED_MS } from './token.ts';

/** The sweep is delayed so that many node tokens created in a row cause only one. */
const SWEEP_DELAY_MS = 1000;
/** A restore from backup may bring node tokens back before their pool. */
const KEEP_ORPHANS_MS = 3_600_000;

export interface TokenControllerOptions {
  store: TokenStore;
  tokens: TokenService;
  log: Logger;
  /** Applies to all pools; 0 is never. If absent, only managed ones rotate, as HyperShift's do. */
  rotateEveryMs?: number | undefined;
}

/** Until `signal` aborts, mints missing tokens, rotates on schedule and deletes what has expired. */
export async function runTokenController(
  options: TokenControllerOptions,
  signal: AbortSignal,
): Promise<void> {
  const { store, log } = options;
  const { index } = store;
  const queue = new WorkQueue(signal);
  const orphanedAt = new WeakMap<NodeToken, number>();

  index.subscribe((name, before) => {
    queue.addAfter(name, before === index.pool(name) ? SWEEP_DELAY_MS : 0);
  }, signal);
  for (const { name } of index.pools()) queue.add(name);
  for (const { pool } of index.nodeTokens()) queue.add(pool);

  // The clock may be set meanwhile, so a far-off time is checked again every minute.
  const addAt = (name: string, time: number): void => {
    if (time < Infinity) queue.addAfter(name, Math.min(time - Date.now(), 60_000));
  };
  const reconcile = async (name: string): Promise<void> => {
    const pool = index.pool(name);
    if (pool) addAt(name, await reconcilePool(options, pool));
    addAt(name, await sweepNodeTokens(store, name, orphanedAt, signal));
  };
  const onFirstFailure = (pool: string, error: unknown): void =>
    log.warn({ pool, cause: messageOf(error) }, 'upkeep failed; retrying');
  await queue.reconcile({ concurrency: 4, maxDelayMs: 30_000, onFirstFailure }, (name) =>
    reconcile(name).catch(ignoreNotFound),
  );
}

/** Makes one write that is due, which requeues the pool. With none due, returns the next time. */
async function reconcilePool(options: TokenControllerOptions, pool: Pool): Promise<number> {
  const { store, tokens, log, rotateEveryMs } = options;
  const { name, expiresAt = Infinity } = pool;
  const now = Date.now();
  const isExpired = (stored: Pool): boolean => now >= (stored.expiresAt ?? Infinity);
  const needsToken = (stored: Pool): boolean => !stored.keyring.current && !stored.tokenProblem;
  const needsRotation = (stored: Pool): boolean => now >= rotationDueAt(stored, rotateEveryMs);
  const needsPruning = (stored: Pool): boolean => now >= pruneDueAt(stored.keyring);

  if (isExpired(pool)) {
    if (await store.pools.delete(name, isExpired)) log.info({ pool: name }, 'expired pool deleted');
  } else if (needsToken(pool)) {
    await store.pools.update(name, (stored) => {
      if (!needsToken(stored)) return undefined;
      return { keyring: { ...newKeyring(now), previous: stored.keyring.previous } };
    });
  } else if (needsRotation(pool)) {
    // However short the period, a node that is booting keeps a working token.
    const graceMs = Math.max(rotateEveryMs ?? 0, DEFAULT_GRACE_MS);
    const { minted, rotated } = await tokens.rotate(name, graceMs, needsRotation);
    if (rotated) log.info({ pool: name, tokenId: minted.id }, 'token rotated on time');
  } else if (needsPruning(pool)) {
    await store.pools.update(name, (stored) =>
      needsPruning(stored) ? { keyring: prune(stored.keyring, now) } : undefined,
    );
  } else {
    return Math.min(expiresAt, rotationDueAt(pool, rotateEveryMs), pruneDueAt(pool.keyring));
  }
  return Infinity;
}

function rotationDueAt(pool: Pool, rotateEveryMs: number | undefined): number {
  const periodMs = rotateEveryMs ?? (pool.managed ? DEFAULT_GRACE_MS : 0);
  const { current } = pool.keyring;
  if (periodMs === 0 || !current || pool.source.kind === 'missing') return Infinity;
  return (current.issuedAt ?? -Infinity) + periodMs;
}

/** Deletes the node tokens that ended long ago, and returns the time at which the next is due. */
async function sweepNodeTokens(
  store: TokenStore,
  name: string,
  orphanedAt: WeakMap<NodeToken, number>,
  signal: AbortSignal,
): Promise<number> {
  const dueAt = (token: NodeToken): number => {
    if (token.poolUid === store.index.pool(name)?.uid) {
      orphanedAt.delete(token);
      return (token.ended?.at ?? token.expiresAt ?? Infinity) + KEEP_ENDED_MS;
    }
    const since = orphanedAt.get(token) ?? Date.now();
    orphanedAt.set(token, since);
    return since + KEEP_ORPHANS_MS;
  };
  const isDue = (token: NodeToken): boolean => dueAt(token) <= Date.now();

  if (store.index.nodeTokens(name).some(isDue)) await store.sync();
  let next = Infinity;
  for (const token of store.index.nodeTokens(name)) {
    if (signal.aborted) break;
    if (isDue(token)) await store.nodeTokens.delete(token.digest);
    else next = Math.min(next, dueAt(token));
  }
  return next;
}
