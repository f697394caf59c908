import {
  latestRender,
  pendingRequest,
  type Pool,
  type PoolState,
  type Render,
  servedRender,
} from '../pools/pool.ts';
import type { Plan } from './renderer.ts';

/**
 * The state depends only on what is stored and on the plan, so all replicas agree on it. `latest`
 * is the pool's newest result, which need not be the one that serves.
 */
export function poolState(
  pool: Pool,
  plan: Plan | undefined,
  latest: Render | undefined = latestRender(pool),
): PoolState {
  if (pool.source.kind === 'unread') return servedRender(pool) ? 'stale' : 'warming';
  if (!plan) return 'missing';
  const failed = pool.failure?.key === plan.key;
  if (!servedRender(pool)) return failed ? 'failed' : 'warming';
  const current = latest?.key === plan.key && pendingRequest(pool) === undefined;
  return current && !failed ? 'ready' : 'stale';
}
