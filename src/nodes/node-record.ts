import { LRUCache } from 'lru-cache';
import { isIgnition, type NodeEvent } from './events.ts';

const KEEP_MS = 24 * 3_600_000;
/** Ignition asks again within 5 s of an answer that took 8. Longer silence means that it left. */
const STILL_THERE_MS = 30_000;
const DETAIL_KEPT = 500;

export interface NodeEntry extends NodeEvent {
  attempts: number;
  firstSeen: number;
  lastSeen: number;
  /** When the present run of this outcome began. */
  since: number;
}

/**
 * The last word on each node. Callers are kept on five shelves, by how much they have proved, so
 * that a flood of one kind pushes out only its own kind.
 */
export class NodeRecord {
  readonly #withLiveToken = shelf(10_000);
  readonly #withEndedToken = shelf(2000);
  readonly #distrustful = shelf(1000);
  /** No known token, but they call themselves Ignition. */
  readonly #likely = shelf(1000);
  readonly #others = shelf(200);

  /** `attempts` is 0 for a request that is still held, since it is noted again when it ends. */
  note(event: NodeEvent, attempts = 1, now = Date.now()): void {
    const { address, userAgent, pool, tokenId, outcome, reason, detail } = event;
    const key = keyOf(event);
    const home = this.#shelfOf(event);
    const before = home.peek(key) ?? this.#takeHolder(key);
    const goesOn = before?.outcome === outcome && now - before.lastSeen < STILL_THERE_MS;
    home.set(key, {
      address,
      userAgent,
      pool,
      tokenId,
      outcome,
      reason,
      detail: detail?.slice(0, DETAIL_KEPT),
      attempts: (before?.attempts ?? 0) + attempts,
      firstSeen: before?.firstSeen ?? now,
      lastSeen: now,
      since: goesOn ? before.since : now,
    });
  }

  entries(now = Date.now()): NodeEntry[] {
    return [
      this.#withLiveToken,
      this.#withEndedToken,
      this.#distrustful,
      this.#likely,
      this.#others,
    ]
      .flatMap((entries) => [...entries.values()])
      .filter(({ lastSeen }) => now - lastSeen < KEEP_MS);
  }

  /** The nodes of known pools that are still asking. */
  waiting(now = Date.now()): NodeEntry[] {
    const found = [];
    for (const entry of this.#withLiveToken.values()) {
      // Newest first.
      if (now - entry.lastSeen >= STILL_THERE_MS) break;
      if (entry.outcome === 'waiting') found.push(entry);
    }
    return found;
  }

  #shelfOf({ userAgent, tokenId, outcome, reason }: NodeEvent): LRUCache<string, NodeEntry> {
    if (reason === 'tls-certificate-rejected') return this.#distrustful;
    if (tokenId === undefined) return isIgnition(userAgent) ? this.#likely : this.#others;
    const ended = outcome === 'refused' && reason !== 'download-broken';
    return ended ? this.#withEndedToken : this.#withLiveToken;
  }

  /** A node changes shelves when its token ends, or its pool's expiry is lifted. */
  #takeHolder(key: string): NodeEntry | undefined {
    const entry = this.#withLiveToken.peek(key) ?? this.#withEndedToken.peek(key);
    if (entry && !this.#withLiveToken.delete(key)) this.#withEndedToken.delete(key);
    return entry;
  }
}

/** Joins the entries that several replicas have for one node. */
export function mergeEntries(entries: NodeEntry[]): NodeEntry[] {
  const merged = new Map<string, NodeEntry>();
  for (const entry of entries.toSorted((a, b) => a.lastSeen - b.lastSeen)) {
    const older = merged.get(keyOf(entry)) ?? { ...entry, attempts: 0 };
    const goesOn = older.outcome === entry.outcome && entry.since - older.lastSeen < STILL_THERE_MS;
    merged.set(keyOf(entry), {
      ...entry,
      attempts: older.attempts + entry.attempts,
      firstSeen: Math.min(older.firstSeen, entry.firstSeen),
      since: goesOn ? Math.min(older.since, entry.since) : entry.since,
    });
  }
  return [...merged.values()];
}

/**
 * No text of the client's choosing is part of the key, so one address makes few entries. An
 * operator's `curl` from a node does not overwrite what its Ignition met.
 */
function keyOf({ address, userAgent, tokenId, reason }: NodeEvent): string {
  return `${address} ${tokenId ?? reason ?? ''} ${isIgnition(userAgent) ? 'ignition' : 'other'}`;
}

/** Bounded by size and not by `max`, which would take all its memory up front. */
function shelf(entries: number): LRUCache<string, NodeEntry> {
  return new LRUCache({ maxSize: entries, sizeCalculation: () => 1 });
}
