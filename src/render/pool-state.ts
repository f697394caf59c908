import { openRequest, type Pool, type PoolState } from '../pools/pool.ts';
import type { Plan } from './renderer.ts';

/** Rests on the stored record and the pool's plan alone, so every replica says the same. */
export function poolState(pool: Pool, plan: Plan | undefined): PoolState {
  if (!plan) return 'missing';
  const failed = pool.failure?.key === plan.key;
  if (!pool.render) return failed ? 'failed' : 'warming';
  const current = pool.render.key === plan.key && openRequest(pool) === undefined;
  return current && !failed ? 'ready' : 'stale';
}
