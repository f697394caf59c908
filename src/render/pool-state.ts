import {
  latestRender,
  pendingRequest,
  type Pool,
  type PoolState,
  servedRender,
} from '../pools/pool.ts';
import type { Plan } from './renderer.ts';

/** The state depends only on the stored record and the plan, so all replicas agree on it. */
export function poolState(pool: Pool, plan: Plan | undefined): PoolState {
  if (!plan) return 'missing';
  const failed = pool.failure?.key === plan.key;
  if (!servedRender(pool)) return failed ? 'failed' : 'warming';
  const current = latestRender(pool)?.key === plan.key && pendingRequest(pool) === undefined;
  return current && !failed ? 'ready' : 'stale';
}
