import { actsAsNode, isIgnition } from '../../nodes/events.ts';
import { mergeEntries, type NodeEntry } from '../../nodes/node-record.ts';
import type { Gather } from '../../nodes/observations.ts';
import { BUCKET_MS, recentTraffic } from '../../nodes/traffic.ts';
import { REASON_ADVICE } from '../../telemetry/advice.ts';
import { route, type Route } from './route.ts';
import { nodeListQuery, nodeListSchema, type NodeView, trafficSchema } from './schemas.ts';
import { iso } from './views.ts';

export function nodeRoutes(gather: Gather): Route[] {
  return [
    route({
      action: 'listNodes',
      summary: 'List the nodes that requested a payload, with their last outcome',
      method: 'GET',
      path: '/nodes',
      access: 'read',
      query: nodeListQuery,
      status: 200,
      answer: nodeListSchema,
      async handle({ query }) {
        const { items, partial } = await gather('nodes', query.pool);
        const found = mergeEntries(items)
          .filter(({ outcome }) => outcome === (query.outcome ?? outcome))
          .sort((a, b) => urgency(b) - urgency(a) || b.lastSeen - a.lastSeen);
        return { nodes: found.slice(0, query.limit).map(nodeView), total: found.length, partial };
      },
    }),
    route({
      action: 'getTraffic',
      summary: 'Count the requests of the last 15 minutes by outcome',
      method: 'GET',
      path: '/traffic',
      access: 'read',
      status: 200,
      answer: trafficSchema,
      async handle() {
        const { items, partial } = await gather('traffic');
        const buckets = recentTraffic(items).map((one) => ({
          ...one,
          startedAt: iso(one.startedAt),
        }));
        return { bucketSeconds: BUCKET_MS / 1000, buckets, partial };
      },
    }),
  ];
}

/** Ranks nodes in trouble first, then unknown clients, then nodes that were served. */
function urgency(entry: NodeEntry): number {
  if (entry.outcome === 'served') return 0;
  return entry.tokenId !== undefined || actsAsNode(entry) ? 2 : 1;
}

function nodeView(entry: NodeEntry): NodeView {
  const { userAgent, reason, firstSeen, lastSeen, since } = entry;
  return {
    ...entry,
    // Packagers put their own name before the number, and their own revision after it.
    ignitionVersion: isIgnition(userAgent) ? /\d+\.\d+\.\d+/.exec(userAgent)?.[0] : undefined,
    advice: reason && REASON_ADVICE[reason],
    firstSeen: iso(firstSeen),
    lastSeen: iso(lastSeen),
    since: iso(since),
  };
}
