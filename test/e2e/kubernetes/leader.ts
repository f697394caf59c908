import { setMaxListeners } from 'node:events';
import { expect, onTestFinished } from 'vitest';
import type { MergeSource } from '../../../src/pools/source.ts';
import { RenderPlanner } from '../../../src/render/planner.ts';
import type { Plan } from '../../../src/render/renderer.ts';
import { mergeRenderer } from '../../../src/renderers/merge.ts';
import { urlRenderer } from '../../../src/renderers/url.ts';
import { Leader } from '../../../src/server/leader.ts';
import { TokenService } from '../../../src/tokens/service.ts';
import { newNamespace } from '../../stores/kubernetes/namespace.ts';
import type { ApiServer } from '../../support/api-server.ts';
import { engine } from '../../support/engine.ts';

/** A new namespace whose Lease this process holds, and in which every config renders to `bytes`. */
export async function leadWith(api: ApiServer, bytes: Buffer) {
  const cluster = await newNamespace(api);
  const store = await cluster.open();
  const ending = new AbortController();
  setMaxListeners(0, ending.signal);

  // It keeps the real render key, so that the other replicas find the result up to date.
  const plan = (source: MergeSource): Plan => ({
    ...mergeRenderer(engine).plan(source),
    async *render() {
      yield { name: 'merge' };
      return { bytes, warnings: [] };
    },
  });
  const planner = new RenderPlanner(
    store.index,
    { merge: { plan }, url: urlRenderer() },
    ending.signal,
  );
  const leader = new Leader({
    ...{ store, planner, engine, log: cluster.log, timeoutMs: 100_000, concurrency: 1 },
    onAttempt: () => undefined,
    tokens: new TokenService(store, () => undefined),
  });
  const done = leader.run(ending.signal);
  onTestFinished(() => (ending.abort(), done));
  await expect.poll(() => leader.renderController).toBeDefined();
  return cluster;
}
