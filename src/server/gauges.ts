import { fetchState } from '../delivery/fetch.ts';
import { DAY_MS } from '../nodes/fetches.ts';
import type { NodeEntry } from '../nodes/node-record.ts';
import { checkInOf } from '../pools/check-in.ts';
import { servedRender } from '../pools/pool.ts';
import { poolState } from '../render/pool-state.ts';
import { bindingState } from '../tokens/binding.ts';
import type { Tenant } from './tenant.ts';

/** Registers the gauges that are read from the tenant at each scrape, and so cannot drift. */
export function addGauges(tenant: Tenant, signal: AbortSignal): void {
  const { metrics, store, planner, cache, resolver, leader, observations } = tenant;
  metrics.followPools(
    store.index,
    (pool) => poolState(pool, planner.planFor(pool), tenant.revisions.settledRender(pool)),
    signal,
  );
  metrics.gauge('payload_cache_total', 'Tokens that would get a payload now.', () =>
    servableTokens(tenant),
  );
  metrics.gauge('cache_bytes', 'Memory taken by payloads.', () => cache.bytes);
  metrics.gauge('held_requests', 'Requests held open for a payload.', () => resolver.held);
  metrics.gauge('leader', '1 on the replica that renders.', () =>
    leader.renderController ? 1 : 0,
  );
  const queueDepth = (): number => leader.renderController?.queueDepth ?? 0;
  metrics.gauge('render_queue_depth', 'Renders that are due and have not started.', queueDepth);

  const reduceWaitingNodes = (add: (sum: number, node: NodeEntry) => number) => () => {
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
    reduceWaitingNodes((count) => count + 1),
  );
  metrics.poolGauge(
    'longest_wait_seconds',
    'The longest wait among the nodes that wait at this replica.',
    reduceWaitingNodes((longest, { since }) => Math.max(longest, (Date.now() - since) / 1000)),
  );
  metrics.poolGauge('nodes_overdue', 'Nodes that fetched and have not checked in on time.', () =>
    overdueNodes(tenant),
  );
}

/** A node without a name cannot be seen to recover, so it counts for a day. A machine counts until it does. */
function overdueNodes({ store: { index }, history }: Tenant): Map<string, number> {
  const now = Date.now();
  const counts = new Map(
    index
      .pools()
      .filter(checkInOf)
      .map(({ name }) => [name, 0]),
  );
  if (counts.size === 0) return counts;
  const others = history
    .nodes()
    .filter(({ machine, dueAt = 0 }) => !machine && now - dueAt < DAY_MS);
  const machines = index.machines.all().flatMap(({ name }) => history.ofMachine(name) ?? []);
  for (const fetch of [...machines, ...others]) {
    const count = counts.get(fetch.pool);
    if (count !== undefined && fetchState(fetch, now) === 'overdue')
      counts.set(fetch.pool, count + 1);
  }
  return counts;
}

function servableTokens({ store }: Tenant): number {
  return store.index
    .pools()
    .filter((pool) => servedRender(pool) && pool.source.kind !== 'missing')
    .flatMap((pool) => store.index.bindingsOf(pool))
    .filter((binding) => bindingState(binding, Date.now()) === 'live').length;
}
