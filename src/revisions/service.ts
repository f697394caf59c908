import { randomUUID } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { ignoreLost, PilotlightError } from '../base/errors.ts';
import type { Served } from '../delivery/fetch.ts';
import { type Collection, refuseIfDamaged } from '../pools/collection.ts';
import type { TokenBinding } from '../pools/pool-index.ts';
import { pendingRequest, type Pool, type Render, servedRender } from '../pools/pool.ts';
import { publishModeOf } from '../pools/publish-mode.ts';
import { readPayload } from '../pools/read-payload.ts';
import type { PublishMode } from '../pools/source.ts';
import type { Store } from '../pools/store.ts';
import { templatesDigest } from '../pools/templates.ts';
import { type CanarySources, type CanaryStatus, canaryStatuses } from './canaries.ts';
import {
  type Canary,
  candidateOf,
  firstRecord,
  isUnrecorded,
  revisionOf,
  type RevisionRecord,
  REVISIONS,
  revisionWith,
} from './record.ts';
import { prune } from './rules.ts';

export interface RevisionServiceOptions {
  store: Pick<Store, 'index' | 'pools' | 'payloads' | 'blobs' | 'collections' | 'sync'>;
  history: CanarySources['history'];
  /** Returns the render key of a pool's inputs. */
  inputKey: (pool: Pool) => string | undefined;
  keep: number;
}

export interface RevisionStatus {
  /** What ordinary nodes get now. */
  revision: number | undefined;
  candidate: number | undefined;
  pinned: boolean;
  publish: PublishMode | undefined;
  /** Present while there is a candidate. */
  canaries: CanaryStatus[] | undefined;
}

/** What every replica knows of the pools' revisions, and the one way to change them. */
export class RevisionService {
  readonly collection: Collection<RevisionRecord>;
  readonly #options: RevisionServiceOptions;
  readonly #canaryKeys = new WeakMap<Canary[], Set<string>>();

  static async open(options: RevisionServiceOptions): Promise<RevisionService> {
    return new RevisionService(options, await options.store.collections.open(REVISIONS));
  }

  private constructor(options: RevisionServiceOptions, collection: Collection<RevisionRecord>) {
    this.#options = options;
    this.collection = collection;
  }

  /** Returns the pool's record, unless it has none or that is of an earlier pool of this name. */
  stored({ name, uid }: Pool): RevisionRecord | undefined {
    const record = this.collection.records.get(name);
    return record?.poolUid === uid ? record : undefined;
  }

  /** Returns undefined only for a pool that has never had a payload. */
  recordOf(pool: Pool): RevisionRecord | undefined {
    return this.stored(pool) ?? (pool.render && firstRecord(pool.uid, pool.render));
  }

  requireRecord(pool: Pool): RevisionRecord {
    const record = this.recordOf(pool);
    if (!record) throw new PilotlightError('Conflict', `pool ${pool.name} has no revision yet`);
    return record;
  }

  /** Returns what the holder of a token gets. */
  select(binding: TokenBinding): Served | undefined {
    if (binding.kind !== 'node') return this.#select(binding.pool);
    const { pool, machine, digest } = binding;
    return machine
      ? this.selectForMachine(pool, machine.name)
      : this.#select(pool, 'token', digest);
  }

  selectForMachine(pool: Pool, name: string): Served | undefined {
    return this.#select(pool, 'machine', name);
  }

  /** Returns the pool with its newest result as `render`, whether or not that result serves. */
  withLatest(pool: Pool): Pool {
    const record = this.stored(pool);
    if (!record) return pool;
    const { render } = pool;
    // A pool without a render has lost its payload, which must be rendered again.
    const isNewest = render
      ? isUnrecorded(record, render, this.#options.inputKey(pool))
      : record.latest === record.serving;
    return isNewest ? pool : { ...pool, render: revisionOf(record, record.latest)?.render };
  }

  /** Returns the render by which to judge the pool's state: the latest, once nothing is left to publish. */
  settledRender(pool: Pool): Render | undefined {
    const record = this.stored(pool);
    const isSettled = record && this.#select(pool)?.revision === record.serving;
    return isSettled ? this.withLatest(pool).render : pool.render;
  }

  status(pool: Pool): RevisionStatus {
    const { store, history } = this.#options;
    const record = this.stored(pool);
    const candidate = record && candidateOf(record);
    const sources = { index: store.index, history };
    return {
      revision: this.#select(pool)?.revision,
      candidate,
      pinned: record?.pin !== undefined,
      publish: publishModeOf(pool),
      canaries: record && candidate ? canaryStatuses(pool, record, sources, Date.now()) : undefined,
    };
  }

  /** Calls `listener` with the pool's name after each change of a record, until `signal` aborts. */
  subscribe(listener: (name: string) => void, signal: AbortSignal): void {
    this.collection.subscribe(listener, signal);
  }

  /**
   * Applies a rule in one conditional write, and resolves to the record after it. `added` is a
   * render that the rule may bring in.
   */
  async update(
    pool: Pool,
    rule: (record: RevisionRecord) => RevisionRecord,
    added?: Render,
  ): Promise<RevisionRecord> {
    const before = this.requireRecord(pool);
    // HyperShift makes a new pool for each change, so the old payloads of its pools are of no use.
    const keep = pool.managed && publishModeOf(pool) === 'auto' ? 1 : this.#options.keep;
    await this.#copyPayloads(before, prune(rule(before), keep), added);

    let after = before;
    await this.collection.update(pool.name, (stored) => {
      const current = this.#options.store.index.pool(pool.name);
      if (current?.uid !== pool.uid) {
        throw new PilotlightError('NotFound', `pool ${pool.name} was deleted`);
      }
      const record = stored?.poolUid === pool.uid ? stored : (this.recordOf(current) ?? before);
      after = prune(rule(record), keep);
      return isDeepStrictEqual(after, record) ? undefined : after;
    });
    return after;
  }

  /** Deletes the record of a pool that was deleted. */
  async forget({ name, uid }: Pick<Pool, 'name' | 'uid'>): Promise<void> {
    if (!this.collection.records.has(name)) return;
    await this.collection.update(name, (record) => (record?.poolUid === uid ? null : undefined));
  }

  /** Returns the blobs of all kept revisions. Throws while a record, which may need any, is damaged. */
  blobsToKeep(): (string | undefined)[] {
    refuseIfDamaged(this.collection);
    const pools = this.#options.store.index.pools().filter((pool) => pool.isIgnitionPool);
    const ofRevisions = [...this.collection.records.values()].flatMap((record) =>
      record.revisions.flatMap(({ render }) => [
        hasCopies(record) ? render.digest : undefined,
        templatesDigest(render),
      ]),
    );
    return [...ofRevisions, ...pools.map(({ render }) => render?.digest)];
  }

  /**
   * Copies an IgnitionPool's new payload to a blob, unless the revisions keep a copy. Version 0.1.0
   * does not see such a pool, and so deletes its payload as unneeded.
   */
  async copyIfNeeded(pool: Pool, { digest }: Render): Promise<void> {
    if (!pool.isIgnitionPool || digest === pool.render?.digest) return;
    const record = this.stored(pool);
    if (!record || !hasCopies(record)) await this.#copy(digest);
  }

  /** Asks for a render of each pool whose latest revision has lost its payload. */
  async renderAgain(digest: string): Promise<void> {
    const { index, pools } = this.#options.store;
    const needsRequest = (pool: Pool): boolean => {
      const record = this.stored(pool);
      const latest = record && revisionOf(record, record.latest);
      return latest?.render.digest === digest && pendingRequest(pool) === undefined;
    };
    for (const { name } of index.pools().filter(needsRequest)) {
      await pools.update(name, (pool) =>
        needsRequest(pool) ? { renderRequest: randomUUID() } : undefined,
      );
    }
  }

  #select(pool: Pool, kind?: Canary['kind'], id?: string): Served | undefined {
    const record = this.stored(pool);
    const trial = kind && record?.trial;
    if (record && trial && this.#keysOf(trial.canaries).has(`${kind} ${id}`)) {
      const tried = revisionOf(record, trial.revision);
      if (tried) return { render: tried.render, revision: tried.number };
    }
    const render = servedRender(pool);
    return render && { render, revision: record ? revisionWith(record, render)?.number : 1 };
  }

  #keysOf(canaries: Canary[]): Set<string> {
    const keys =
      this.#canaryKeys.get(canaries) ?? new Set(canaries.map(({ kind, id }) => `${kind} ${id}`));
    this.#canaryKeys.set(canaries, keys);
    return keys;
  }

  /** Any server deletes a payload that no pool serves, so a kept one is copied to a blob first. */
  async #copyPayloads(
    before: RevisionRecord,
    after: RevisionRecord,
    added?: Render,
  ): Promise<void> {
    if (!hasCopies(after)) return;
    for (const { number, render } of after.revisions) {
      if (hasCopies(before) && revisionOf(before, number) && render !== added) continue;
      await this.#copy(render.digest);
    }
  }

  async #copy(digest: string): Promise<void> {
    const { store } = this.#options;
    const payload = await readPayload(store, digest).catch(ignoreLost);
    if (payload) await store.blobs.put(digest, payload);
  }
}

/** A pool's only revision needs no copy, unless it must outlast a change of the inputs. */
function hasCopies({ revisions, pin }: RevisionRecord): boolean {
  return revisions.length > 1 || pin !== undefined;
}
