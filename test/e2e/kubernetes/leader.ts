import { setMaxListeners } from 'node:events';
import { expect, onTestFinished } from 'vitest';
import { Leader } from '../../../src/payloads/leader.ts';
import { Plans } from '../../../src/payloads/plans.ts';
import { type Plan } from '../../../src/payloads/renderer.ts';
import { mergeRenderer } from '../../../src/renderers/merge.ts';
import { urlRenderer } from '../../../src/renderers/url.ts';
import type { MergeSource } from '../../../src/pools/source.ts';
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
  const plans = new Plans(store.catalog, { merge: { plan }, url: urlRenderer() }, ending.signal);
  const leader = new Leader({
    ...{ store, plans, engine, log: cluster.log, timeoutMs: 100_000, concurrency: 1 },
    onAttempt: () => undefined,
    onRotation: () => undefined,
  });
  const done = leader.run(ending.signal);
  onTestFinished(() => (ending.abort(), done));
  await expect.poll(() => leader.worker).toBeDefined();
  return cluster;
}
