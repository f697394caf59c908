import { groupBy } from '../base/group.ts';
import type { Fetch } from '../delivery/fetch.ts';
import { type NodeEntry, nodeKey } from './node-record.ts';

export interface ListedNode extends NodeEntry {
  /** The node's latest recorded fetch. */
  fetch?: Fetch | undefined;
}

/**
 * Joins the replicas' entries with the node history. An entry stands for all nodes with one address
 * and token, so it becomes several nodes where the history tells them apart.
 */
export function withHistory(entries: NodeEntry[], fetches: Fetch[]): ListedNode[] {
  const unmatched = new Map(entries.map((entry) => [nodeKey(entry), entry]));
  const groups = groupBy(fetches.map(servedNode), nodeKey);

  const recorded = [...groups].flatMap(([key, nodes]) => {
    const entry = unmatched.get(key);
    unmatched.delete(key);
    const [only, another] = nodes;
    if (!entry || !only) return nodes;
    if (another) return entry.outcome === 'served' ? nodes : [entry, ...nodes];
    // A replica that has since stopped may have served a node that another saw waiting.
    return entry.lastSeen < only.lastSeen ? [only] : [{ ...entry, fetch: only.fetch }];
  });
  return [...unmatched.values(), ...recorded];
}

function servedNode(fetch: Fetch): ListedNode {
  const { address, userAgent, pool, tokenId, hostname, fetchedAt } = fetch;
  const times = { firstSeen: fetchedAt, lastSeen: fetchedAt, since: fetchedAt };
  const client = { address, userAgent, pool, tokenId, hostname };
  return { ...client, ...times, outcome: 'served', attempts: 1, fetch };
}
