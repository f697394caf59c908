import { fetchState } from '../delivery/fetch.ts';
import { actsAsNode, type Reason } from './events.ts';
import type { ListedNode } from './listing.ts';
import { RETRY_WINDOW_MS } from './retry-window.ts';

/** The kinds of trouble, the worst first. */
export const TROUBLES = ['waiting', 'overdue', 'refused', 'gone', 'stray'] as const;
export type Trouble = (typeof TROUBLES)[number];

const RECENT_MS = 15 * 60_000;

export interface TroubleGroup {
  trouble: Trouble;
  reason: Reason | undefined;
  count: number;
  recent: number;
  machines: number;
  nodes: ListedNode[];
}

/** A `gone` node waited and has stopped asking. A `stray` is a refused client that is no node. */
export function troubleOf(node: ListedNode, now: number): Trouble | undefined {
  const { outcome, lastSeen, fetch } = node;
  if (outcome === 'waiting') return now - lastSeen < RETRY_WINDOW_MS ? 'waiting' : 'gone';
  if (outcome === 'refused') return actsAsNode(node) ? 'refused' : 'stray';
  return fetch && fetchState(fetch, now) === 'overdue' ? 'overdue' : undefined;
}

/** Groups the nodes in trouble by its kind and reason, the worst and then the largest first. */
export function groupByTrouble(nodes: ListedNode[], now: number): TroubleGroup[] {
  const groups = new Map<string, TroubleGroup>();
  for (const node of nodes) {
    const trouble = troubleOf(node, now);
    if (!trouble) continue;
    const { reason } = node;
    const key = `${trouble} ${reason ?? ''}`;
    const group = groups.get(key) ?? {
      trouble,
      reason,
      count: 0,
      recent: 0,
      machines: 0,
      nodes: [],
    };
    groups.set(key, group);
    group.nodes.push(node);
    group.count++;
    if (now - node.lastSeen < RECENT_MS) group.recent++;
    if (node.fetch?.machine !== undefined) group.machines++;
  }
  return [...groups.values()].sort(
    (a, b) => TROUBLES.indexOf(a.trouble) - TROUBLES.indexOf(b.trouble) || b.count - a.count,
  );
}
