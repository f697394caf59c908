import { addUntilAborted } from '../base/listeners.ts';
import type { Decision } from '../delivery/decision.ts';
import type { Fetch } from '../delivery/fetch.ts';
import { checkInOf } from '../pools/check-in.ts';
import type { PoolIndex, TokenBinding } from '../pools/pool-index.ts';
import type { Pool } from '../pools/pool.ts';
import { tokenId } from '../tokens/token.ts';
import { DOCTOR_USER_AGENT, type RequestEvent } from './events.ts';
import {
  CHECK_IN_RETENTION_MS,
  DAY_MS,
  describeDeletion,
  isCurrent,
  isDeletion,
  machineKey,
  withoutFirstFetches,
} from './fetches.ts';
import type { LastUse } from './observations.ts';
import { type Entry, entryKey, orderOf, replaces, type Segment } from './segments.ts';

/** Machines do not count towards this limit, so no number of other nodes displaces one. */
const MAX_NODES = 10_000;
/** The excess is dropped in one pass, which so costs little for each fetch. */
const EXCESS_NODES = 1000;

/**
 * Each node's latest fetch and check-in, and each token's last use: what all replicas have stored,
 * and what this one has yet to store. `HistoryWriter` connects it to the store.
 */
export class NodeHistory {
  /** The entries that this replica has yet to store, by key. */
  readonly unstored = new Map<string, Entry>();
  readonly #index: PoolIndex;
  readonly #entries = new Map<string, Entry>();
  readonly #listeners = new Set<() => void>();
  /** The keys that the last sweep found without their machine or token. */
  #orphans = new Set<string>();
  #trimAtSize = MAX_NODES + EXCESS_NODES;
  #since: number | undefined;
  #droppedUntil = 0;

  constructor(index: PoolIndex) {
    this.#index = index;
    if (index.pools().every(isRecorded)) this.#since = Date.now();
  }

  get size(): number {
    return this.#entries.size;
  }

  /** When recording began, if it has. */
  get since(): number | undefined {
    return this.#since;
  }

  /** Returns since when `nodes` lacks no node of these pools, or undefined if one is not recorded. */
  completeSince(pools: Pool[], now = Date.now()): number | undefined {
    if (this.#since === undefined || !pools.every(isRecorded)) return undefined;
    const retentionMs = pools.every(checkInOf) ? CHECK_IN_RETENTION_MS : DAY_MS;
    return Math.max(this.#since, this.#droppedUntil, now - retentionMs);
  }

  /** Whether the token's nodes and uses are recorded. A machine's always are. */
  recordsToken(binding: TokenBinding): boolean {
    return isRecorded(binding.pool) || (binding.kind === 'node' && binding.machine !== undefined);
  }

  /** Makes what happens now count as later than what is known, even if a clock once ran ahead. */
  asNewest<T extends Entry>(entry: T): T {
    const known = this.#entries.get(entryKey(entry));
    if (!known || orderOf(known) <= orderOf(entry)) return entry;
    return { ...entry, orderedAt: orderOf(known) + 1 };
  }

  /** Records a request that has ended, unless its token does not work. */
  noteRequest(event: RequestEvent, decision: Decision): void {
    const { outcome, binding } = decision;
    if (outcome === 'refused' || !binding || !this.recordsToken(binding)) return;
    const { address, method, userAgent } = event;
    const use = { tokenId: tokenId(binding.digest), pool: binding.pool.name, at: Date.now() };
    this.#note(this.asNewest({ ...use, address }));
    // The event is not `served` if the download broke off.
    const isDelivered = event.outcome === 'served' && method === 'GET';
    if (outcome === 'served' && decision.fetch && isDelivered && userAgent !== DOCTOR_USER_AGENT) {
      this.#note(decision.fetch);
    }
  }

  /** Returns false if the history has this already, or something newer for the node. */
  noteCheckIn(fetch: Fetch): boolean {
    return this.#note(fetch);
  }

  ofMachine(name: string): Fetch | undefined {
    const fetch = this.#entries.get(machineKey(name)) as Fetch | undefined;
    return fetch && !isDeletion(fetch) ? fetch : undefined;
  }

  /** Makes a later machine of this name start as new, even if the old one still checks in. */
  forgetMachine(name: string): void {
    this.#note(this.asNewest(describeDeletion(name)));
  }

  /** Returns the latest fetch of each recent node, of one pool or of all. */
  nodes(poolName?: string, now = Date.now()): Fetch[] {
    const listed = this.#fetches().filter(
      (fetch) =>
        fetch.pool === (poolName ?? fetch.pool) &&
        fetch.poolUid === this.#index.pool(fetch.pool)?.uid &&
        isCurrent(fetch, now),
    );
    return withoutFirstFetches(listed);
  }

  lastUses(): LastUse[] {
    return [...this.#entries.values()].filter((entry) => 'at' in entry);
  }

  /** Calls `listener`, which must not throw, after each change until `signal` aborts. */
  subscribe(listener: () => void, signal: AbortSignal): void {
    addUntilAborted(this.#listeners, listener, signal);
  }

  /** Takes in a segment that any replica has stored. */
  merge({ since, entries }: Segment): void {
    this.#since = Math.min(since, this.#since ?? since);
    for (const entry of entries) this.#put(entry);
    this.#changed();
  }

  /** Whether a stored entry is still the one that counts for its key. */
  needs(entry: Entry): boolean {
    const known = this.#entries.get(entryKey(entry));
    return known !== undefined && !replaces(known, entry);
  }

  /**
   * Drops the fetches that are too old, and the uses of forgotten tokens. A machine or a token must
   * be absent in two sweeps, since a restore may bring it back.
   */
  sweep(now: number): void {
    const index = this.#index;
    const bindings = index.pools().flatMap((pool) => index.bindingsOf(pool));
    const ids = new Set(
      [...bindings, ...index.machines.tokens()].map((one) => tokenId(one.digest)),
    );
    const orphans = new Set<string>();
    for (const [key, entry] of this.#entries) {
      if ('at' in entry ? ids.has(entry.tokenId) : isCurrent(entry, now)) continue;
      const machine = 'at' in entry ? undefined : entry.machine;
      if (machine !== undefined && index.machines.get(machine)) continue;
      const mayReturn = 'at' in entry || machine !== undefined;
      if (mayReturn && !this.#orphans.has(key)) orphans.add(key);
      else this.#drop(key);
    }
    this.#orphans = orphans;
    this.#trim();
  }

  #note(entry: Entry): boolean {
    if (!this.#put(entry)) return false;
    this.#since ??= Date.now();
    this.unstored.set(entryKey(entry), entry);
    this.#changed();
    return true;
  }

  #put(entry: Entry): boolean {
    const key = entryKey(entry);
    if (!replaces(entry, this.#entries.get(key))) return false;
    this.#entries.set(key, entry);
    return true;
  }

  #changed(): void {
    if (this.#entries.size >= this.#trimAtSize) this.#trim();
    for (const listener of this.#listeners) listener();
  }

  #trim(): void {
    const excess = this.#fetches()
      .filter(({ machine }) => machine === undefined)
      .sort((a, b) => b.fetchedAt - a.fetchedAt)
      .slice(MAX_NODES);
    for (const fetch of excess) this.#drop(entryKey(fetch));
    this.#droppedUntil = Math.max(this.#droppedUntil, excess[0]?.fetchedAt ?? 0);
    this.#trimAtSize = this.#entries.size + EXCESS_NODES;
  }

  #drop(key: string): void {
    this.#entries.delete(key);
    this.unstored.delete(key);
  }

  #fetches(): Fetch[] {
    return [...this.#entries.values()].filter((entry) => 'fetchedAt' in entry);
  }
}

/** Many hosted control planes share one API server, so HyperShift's pools write only if asked to. */
function isRecorded(pool: Pool): boolean {
  return pool.nodePool === undefined || checkInOf(pool) !== undefined;
}
