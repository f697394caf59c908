import type { PayloadCache } from '../delivery/cache.ts';
import type { PayloadResolver } from '../delivery/resolver.ts';
import type { NodeEntry } from '../nodes/node-record.ts';
import type { Observations } from '../nodes/observations.ts';
import type { Store } from '../pools/store.ts';
import type { RenderPlanner } from '../render/planner.ts';
import { poolState } from '../render/pool-state.ts';
import type { Metrics } from '../telemetry/metrics.ts';
import { bindingState } from '../tokens/binding.ts';
import { bindingsOf } from '../tokens/service.ts';
import type { Leader } from './leader.ts';

export interface Gauged {
  metrics: Metrics;
  store: Store;
  planner: RenderPlanner;
  cache: PayloadCache;
  resolver: PayloadResolver;
  leader: Leader;
  observations: Observations;
}

/** The metrics that are read off the server's parts at each scrape, and so cannot drift. */
export function addGauges(parts: Gauged, signal: AbortSignal): void {
  const { metrics, store, planner, cache, resolver, leader, observations } = parts;
  metrics.followPools(store.index, (pool) => poolState(pool, planner.planFor(pool)), signal);
  metrics.gauge('payload_cache_total', 'Tokens that would get a payload now.', () =>
    servableTokens(store),
  );
  metrics.gauge('cache_bytes', 'Memory taken by payloads.', () => cache.bytes);
  metrics.gauge('held_requests', 'Requests held open for a payload.', () => resolver.held);
  metrics.gauge('leader', '1 on the replica that renders.', () =>
    leader.renderController ? 1 : 0,
  );
  metrics.gauge('render_queue_depth', 'Renders that are due and wait for their turn.', () => {
    return leader.renderController?.queueDepth ?? 0;
  });

  const overWaiting = (add: (sum: number, node: NodeEntry) => number) => () => {
    const sums = new Map(store.index.pools().map(({ name }) => [name, 0]));
    for (const node of observations.read('waiting')) {
      const sum = sums.get(node.pool ?? '');
      if (sum !== undefined) sums.set(node.pool ?? '', add(sum, node));
    }
    return sums;
  };
  metrics.poolGauge(
    'nodes_waiting',
    'Nodes that this replica told to wait within the last 30 s.',
    overWaiting((count) => count + 1),
  );
  metrics.poolGauge(
    'longest_wait_seconds',
    'How long the first of those has been waiting.',
    overWaiting((longest, { since }) => Math.max(longest, (Date.now() - since) / 1000)),
  );
}

function servableTokens(store: Store): number {
  return store.index
    .pools()
    .filter(({ render, source }) => render && source.kind !== 'missing')
    .flatMap((pool) => bindingsOf(store, pool))
    .filter((binding) => bindingState(binding, Date.now()) === 'live').length;
}
