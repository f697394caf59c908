import type { PayloadCache } from '../payloads/cache.ts';
import type { Gate } from '../payloads/gate.ts';
import type { Leader } from '../payloads/leader.ts';
import type { Plans } from '../payloads/plans.ts';
import { poolState } from '../payloads/status.ts';
import { claimState } from '../pools/catalog.ts';
import type { Store } from '../pools/store.ts';
import { claimsOf } from '../pools/tokens.ts';
import type { Metrics } from './metrics.ts';
import type { NodeEntry } from './node-record.ts';
import type { Observations } from './observations.ts';

export interface Gauged {
  metrics: Metrics;
  store: Store;
  plans: Plans;
  cache: PayloadCache;
  gate: Gate;
  leader: Leader;
  observations: Observations;
}

/** The metrics that are read off the server's parts at each scrape, and so cannot drift. */
export function addGauges(parts: Gauged, signal: AbortSignal): void {
  const { metrics, store, plans, cache, gate, leader, observations } = parts;
  metrics.followPools(store.catalog, (pool) => poolState(pool, plans.of(pool)), signal);
  metrics.gauge('payload_cache_total', 'Tokens that would get a payload now.', () =>
    servableTokens(store),
  );
  metrics.gauge('cache_bytes', 'Memory taken by payloads.', () => cache.bytes);
  metrics.gauge('held_requests', 'Requests held open for a payload.', () => gate.held);
  metrics.gauge('leader', '1 on the replica that renders.', () => (leader.worker ? 1 : 0));
  metrics.gauge('render_queue_depth', 'Renders that are due and wait for their turn.', () => {
    return leader.worker?.queueDepth ?? 0;
  });

  const overWaiting = (add: (sum: number, node: NodeEntry) => number) => () => {
    const sums = new Map(store.catalog.pools().map(({ name }) => [name, 0]));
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
  return store.catalog
    .pools()
    .filter(({ render, source }) => render && source.kind !== 'missing')
    .flatMap((pool) => claimsOf(store, pool))
    .filter((claim) => claimState(claim, Date.now()) === 'live').length;
}
