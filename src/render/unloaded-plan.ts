import { pause } from '../base/wait.ts';
import type { PoolIndex } from '../pools/pool-index.ts';
import type { MergeSource } from '../pools/source.ts';
import { type Plan, type Renderer, RenderError } from './renderer.ts';

/** The store reports a changed source within about this time, which aborts the outdated render. */
const CHANGE_REPORTED_MS = 5000;

/**
 * Plans a merge whose files are read when it runs. Pools with equal files share one plan, so any
 * of them may supply the files, but only if they still have this key.
 */
export function unloadedPlan(key: string, index: PoolIndex, merge: Renderer<MergeSource>): Plan {
  return {
    key,
    cost: 'local',
    async *render(signal, options) {
      yield { name: 'merge' };
      for (const { source } of index.pools()) {
        if (source.kind !== 'unloaded' || source.key !== key) continue;
        const loaded = await source.load();
        const plan = loaded.kind === 'merge' ? merge.plan(loaded) : undefined;
        if (plan?.key === key) return yield* plan.render(signal, options);
      }
      await pause(CHANGE_REPORTED_MS, signal);
      signal.throwIfAborted();
      throw new RenderError('InputMissing', "the pool's files have changed or cannot be read");
    },
  };
}
