import { inBatches } from '../base/batches.ts';
import type { Pool } from '../pools/pool.ts';
import type { Store } from '../pools/store.ts';

/**
 * Deletes the node tokens of a deleted pool. The pool must go first, because tokens that a crash
 * leaves behind then give access to nothing.
 */
export function deleteTokensOf(
  { name, uid }: Pool,
  { index, nodeTokens }: Pick<Store, 'index' | 'nodeTokens'>,
): Promise<void> {
  const tokens = index.nodeTokens(name).filter(({ poolUid }) => poolUid === uid);
  return inBatches(tokens, ({ digest }) => nodeTokens.delete(digest));
}
