import { fetchState } from '../../delivery/fetch.ts';
import { actsAsNode, isIgnition } from '../../nodes/events.ts';
import type { NodeHistory } from '../../nodes/history.ts';
import { type ListedNode, withHistory } from '../../nodes/listing.ts';
import { mergeEntries } from '../../nodes/node-record.ts';
import type { Gather } from '../../nodes/observations.ts';
import { BUCKET_MS, recentTraffic } from '../../nodes/traffic.ts';
import { groupByTrouble, troubleOf } from '../../nodes/trouble.ts';
import type { Store } from '../../pools/store.ts';
import { REASON_ADVICE } from '../../telemetry/advice.ts';
import { type Route, route } from './route.ts';
import { nodeListQuery, nodeListSchema, type NodeView, trafficSchema } from './schemas.ts';
import { fetchView, iso } from './views.ts';

export interface NodeRouteOptions {
  store: Pick<Store, 'index'>;
  gather: Gather;
  history: NodeHistory;
}

export function nodeRoutes({ store, gather, history }: NodeRouteOptions): Route[] {
  return [
    route({
      action: 'listNodes',
      summary: 'List the nodes that requested a payload, with their last outcome',
      method: 'GET',
      path: '/nodes',
      access: 'read',
      filtered: true,
      query: nodeListQuery,
      status: 200,
      answer: nodeListSchema,
      async handle(call) {
        const { query } = call;
        const visible = await call.visible();
        const isVisible = ({ pool }: { pool?: string | undefined }): boolean =>
          visible.hasPool(pool);
        const { items, partial } = await gather('nodes', query.pool);
        const entries = mergeEntries(items.filter(isVisible));
        const found = withHistory(entries, history.nodes(query.pool).filter(isVisible))
          .filter((node) => !query.state || stateOf(node) === query.state)
          .filter(({ outcome }) => outcome === (query.outcome ?? outcome))
          .sort((a, b) => urgency(b) - urgency(a) || b.lastSeen - a.lastSeen);
        const pools = store.index
          .pools()
          .filter(({ name }) => name === (query.pool ?? name) && visible.hasPool(name));
        const now = Date.now();
        const groups = groupByTrouble(found, now);
        const { perGroup, limit } = query;
        const listed = perGroup ? groups.flatMap(({ nodes }) => newest(nodes, perGroup)) : found;
        return {
          nodes: listed.slice(0, limit).map((node) => nodeView(node, now)),
          total: found.length,
          groups: groups.map(({ trouble, reason, count, recent, machines }) => ({
            trouble,
            reason,
            count,
            recent,
            machines,
          })),
          startedAt: iso(performance.timeOrigin),
          recordedSince: iso(history.completeSince(pools)),
          partial,
        };
      },
    }),
    route({
      action: 'getTraffic',
      summary: 'Count the requests of the last 15 minutes by outcome',
      method: 'GET',
      path: '/traffic',
      access: 'read',
      filtered: true,
      status: 200,
      answer: trafficSchema,
      async handle(call) {
        const visible = await call.visible();
        const { items, partial } = await gather('traffic');
        const counted = items.filter(({ namespace }) => visible.hasNamespace(namespace));
        const buckets = recentTraffic(counted).map((one) => ({
          ...one,
          startedAt: iso(one.startedAt),
        }));
        return { bucketSeconds: BUCKET_MS / 1000, buckets, partial };
      },
    }),
  ];
}

/** Ranks nodes in trouble first, then unknown clients, then nodes that were served. */
function urgency(entry: ListedNode): number {
  if (entry.outcome === 'served') return stateOf(entry) === 'overdue' ? 2 : 0;
  return entry.tokenId !== undefined || actsAsNode(entry) ? 2 : 1;
}

/** Goes by the first request, since an order by the last one changes with every retry. */
function newest(nodes: ListedNode[], count: number): ListedNode[] {
  return nodes.toSorted((a, b) => b.firstSeen - a.firstSeen).slice(0, count);
}

function stateOf({ fetch }: ListedNode): NodeView['state'] {
  return fetch && fetchState(fetch, Date.now());
}

function nodeView(node: ListedNode, now: number): NodeView {
  const { fetch, ...entry } = node;
  const { userAgent, reason, firstSeen, lastSeen, since } = entry;
  return {
    ...entry,
    // Packagers put their own name before the number, and their own revision after it.
    ignitionVersion: isIgnition(userAgent) ? /\d+\.\d+\.\d+/.exec(userAgent)?.[0] : undefined,
    trouble: troubleOf(node, now),
    advice: reason && REASON_ADVICE[reason],
    firstSeen: iso(firstSeen),
    lastSeen: iso(lastSeen),
    since: iso(since),
    machine: fetch?.machine,
    state: stateOf(node),
    fetchId: fetch?.id,
    digest: fetch?.digest,
    ...fetchView(fetch),
  };
}
