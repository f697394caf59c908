import { PilotlightError } from '../base/errors.ts';
import type { Pool } from './pool.ts';
import type { Store } from './store.ts';

/** Rejects with `NotFound` only after a sync, since this replica's index may lag behind. */
export async function findPool(store: Pick<Store, 'index' | 'sync'>, name: string): Promise<Pool> {
  if (!store.index.pool(name)) await store.sync();
  const pool = store.index.pool(name);
  if (!pool) throw new PilotlightError('NotFound', `there is no pool ${JSON.stringify(name)}`);
  return pool;
}
