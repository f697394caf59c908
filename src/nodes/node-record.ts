import { LRUCache } from 'lru-cache';
import { isIgnition, type NodeEvent } from './events.ts';
import { RETRY_WINDOW_MS } from './retry-window.ts';

const RETENTION_MS = 24 * 3_600_000;
const MAX_DETAIL_LENGTH = 500;

export interface NodeEntry extends NodeEvent {
  attempts: number;
  firstSeen: number;
  lastSeen: number;
  /** Since when the node has had this outcome without a break. */
  since: number;
}

/**
 * The last outcome of each node. Clients are kept in separately bounded tiers, by how much is known
 * of them, so that a flood evicts only entries of its own tier.
 */
export class NodeRecord {
  readonly #tiers = {
    liveToken: boundedCache<NodeEntry>(10_000),
    endedToken: boundedCache<NodeEntry>(2000),
    rejectedCertificate: boundedCache<NodeEntry>(1000),
    unknownIgnition: boundedCache<NodeEntry>(1000),
    other: boundedCache<NodeEntry>(200),
  };

  /** `attempts` is 0 for a request that is still held, since it is noted again when it ends. */
  note(event: NodeEvent, attempts = 1, now = Date.now()): void {
    const { address, userAgent, pool, tokenId, hostname, outcome, reason, detail } = event;
    const key = nodeKey(event);
    const tier = this.#tierOf(event);
    const before = tier.peek(key) ?? this.#removeFromTokenTiers(key);
    const continues = before?.outcome === outcome && now - before.lastSeen < RETRY_WINDOW_MS;
    tier.set(key, {
      address,
      userAgent,
      pool,
      tokenId,
      hostname,
      outcome,
      reason,
      detail: detail?.slice(0, MAX_DETAIL_LENGTH),
      attempts: (before?.attempts ?? 0) + attempts,
      firstSeen: before?.firstSeen ?? now,
      lastSeen: now,
      since: continues ? before.since : now,
    });
  }

  entries(now = Date.now()): NodeEntry[] {
    return Object.values(this.#tiers)
      .flatMap((tier) => [...tier.values()])
      .filter(({ lastSeen }) => now - lastSeen < RETENTION_MS);
  }

  /** The nodes of known pools that are still asking. */
  waiting(now = Date.now()): NodeEntry[] {
    const found = [];
    for (const entry of this.#tiers.liveToken.values()) {
      // The cache yields the newest entry first.
      if (now - entry.lastSeen >= RETRY_WINDOW_MS) break;
      if (entry.outcome === 'waiting') found.push(entry);
    }
    return found;
  }

  #tierOf({ userAgent, tokenId, outcome, reason }: NodeEvent): LRUCache<string, NodeEntry> {
    if (reason === 'tls-certificate-rejected') return this.#tiers.rejectedCertificate;
    if (tokenId === undefined)
      return isIgnition(userAgent) ? this.#tiers.unknownIgnition : this.#tiers.other;
    const ended = outcome === 'refused' && reason !== 'download-broken';
    return ended ? this.#tiers.endedToken : this.#tiers.liveToken;
  }

  /** A node changes tiers when its token ends, or its pool's expiry is lifted. */
  #removeFromTokenTiers(key: string): NodeEntry | undefined {
    const { liveToken, endedToken } = this.#tiers;
    const entry = liveToken.peek(key) ?? endedToken.peek(key);
    if (entry && !liveToken.delete(key)) endedToken.delete(key);
    return entry;
  }
}

/** Joins the entries that several replicas have for one node. */
export function mergeEntries(entries: NodeEntry[]): NodeEntry[] {
  const merged = new Map<string, NodeEntry>();
  for (const entry of entries.toSorted((a, b) => a.lastSeen - b.lastSeen)) {
    const older = merged.get(nodeKey(entry)) ?? { ...entry, attempts: 0 };
    const continues =
      older.outcome === entry.outcome && entry.since - older.lastSeen < RETRY_WINDOW_MS;
    merged.set(nodeKey(entry), {
      ...entry,
      attempts: older.attempts + entry.attempts,
      firstSeen: Math.min(older.firstSeen, entry.firstSeen),
      since: continues ? Math.min(older.since, entry.since) : entry.since,
    });
  }
  return [...merged.values()];
}

/**
 * No text of the client's choosing is part of the key, so one address makes few entries. An
 * operator's `curl` from a node does not overwrite the outcome of its Ignition.
 */
export function nodeKey({ address, userAgent, tokenId, reason }: NodeEvent): string {
  return `${address} ${tokenId ?? reason ?? ''} ${isIgnition(userAgent) ? 'ignition' : 'other'}`;
}

/** Bounds a cache by size and not by `max`, which would allocate all its memory up front. */
export function boundedCache<Value extends object>(entries: number): LRUCache<string, Value> {
  return new LRUCache({ maxSize: entries, sizeCalculation: () => 1 });
}
