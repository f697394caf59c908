import type { Logger } from 'pino';
import { digestOf } from '../base/digest.ts';
import { hasCode, messageOf } from '../base/errors.ts';
import { backoffMs } from '../base/retry.ts';
import { WorkQueue } from '../base/work-queue.ts';
import type { Pool } from '../pools/pool.ts';
import type { Store } from '../pools/store.ts';
import type { NodeToken } from '../pools/token-records.ts';
import { DEFAULT_GRACE_MS, newKeyring, prune, pruneDueAt, rotate } from './keyring.ts';
import { KEEP_ENDED_MS, mintSecret, tokenId } from './token.ts';

const CONCURRENCY = 4;
const RETRY_CAP_MS = 30_000;
/** Many node tokens made in a row cause one sweep. */
const SWEEP_DELAY_MS = 1000;
/** A restore from backup may bring node tokens back before their pool. */
const KEEP_ORPHANS_MS = 3_600_000;

export interface TokenControllerOptions {
  store: Store;
  log: Logger;
  /** For every pool; 0 is never. If absent, only managed pools rotate, at HyperShift's pace. */
  rotateEveryMs?: number | undefined;
  onRotation: () => void;
}

/** Does what the clock demands until `signal` aborts: mints, rotates, expires and forgets. */
export async function runTokenController(
  options: TokenControllerOptions,
  signal: AbortSignal,
): Promise<void> {
  const { store, log } = options;
  const { index } = store;
  const queue = new WorkQueue(signal);
  const failures = new Map<string, number>();
  const orphanedAt = new WeakMap<NodeToken, number>();

  index.subscribe((name, before) => {
    queue.add(name, before === index.pool(name) ? Date.now() + SWEEP_DELAY_MS : 0);
  }, signal);
  for (const { name } of index.pools()) queue.add(name);
  for (const { pool } of index.nodeTokens()) queue.add(pool);

  await queue.consume(CONCURRENCY, async (name) => {
    try {
      const pool = index.pool(name);
      if (pool) queue.add(name, await keepPool(options, pool));
      queue.add(name, await sweepNodeTokens(store, name, orphanedAt, signal));
      failures.delete(name);
    } catch (error) {
      if (hasCode(error, 'NotFound')) return;
      const count = (failures.get(name) ?? 0) + 1;
      failures.set(name, count);
      if (count === 1) log.warn({ pool: name, cause: messageOf(error) }, 'upkeep failed; retrying');
      queue.add(name, Date.now() + backoffMs(count, RETRY_CAP_MS));
    }
  });
}

/** Does the pool's most pressing chore, and gives the time of the next. */
async function keepPool(options: TokenControllerOptions, pool: Pool): Promise<number> {
  const { store, log } = options;
  const { name } = pool;
  const now = Date.now();
  const expired = ({ expiresAt = Infinity }: Pool): boolean => now >= expiresAt;

  if (expired(pool)) {
    if (await store.pools.delete(name, expired)) log.info({ pool: name }, 'expired pool deleted');
    return Infinity;
  }
  if (needsToken(pool)) {
    await store.pools.update(name, (latest) => {
      if (!needsToken(latest)) return undefined;
      return { keyring: { ...newKeyring(now), previous: latest.keyring.previous } };
    });
    return Infinity;
  }
  if (now >= rotationDueAt(options, pool)) {
    await rotateOnTime(options, name, now);
    return Infinity;
  }
  if (now >= pruneDueAt(pool.keyring)) {
    await store.pools.update(name, ({ keyring }) =>
      now >= pruneDueAt(keyring) ? { keyring: prune(keyring, now) } : undefined,
    );
    return Infinity;
  }
  return Math.min(
    pool.expiresAt ?? Infinity,
    rotationDueAt(options, pool),
    pruneDueAt(pool.keyring),
  );
}

function needsToken(pool: Pool): boolean {
  return !pool.keyring.current && !pool.tokenProblem;
}

function rotationDueAt({ rotateEveryMs }: TokenControllerOptions, pool: Pool): number {
  const periodMs = rotateEveryMs ?? (pool.managed ? DEFAULT_GRACE_MS : 0);
  const { current } = pool.keyring;
  if (periodMs === 0 || !current || pool.source.kind === 'missing') return Infinity;
  return (current.issuedAt ?? -Infinity) + periodMs;
}

async function rotateOnTime(
  options: TokenControllerOptions,
  name: string,
  now: number,
): Promise<void> {
  const secret = mintSecret();
  // However short the period, a node that is booting keeps a working token.
  const graceMs = Math.max(options.rotateEveryMs ?? 0, DEFAULT_GRACE_MS);
  const { keyring } = await options.store.pools.update(name, (pool) =>
    now >= rotationDueAt(options, pool)
      ? { keyring: rotate(pool.keyring, secret, graceMs, now) }
      : undefined,
  );
  if (keyring.current?.secret !== secret) return;
  options.log.info({ pool: name, tokenId: tokenId(digestOf(secret)) }, 'token rotated on time');
  options.onRotation();
}

/** Deletes the node tokens that ended long ago, and gives the time at which the next is due. */
async function sweepNodeTokens(
  store: Store,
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
