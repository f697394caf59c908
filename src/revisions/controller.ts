import { isDeepStrictEqual } from 'node:util';
import type { Logger } from 'pino';
import { ignoreLost, ignoreNotFound, messageOf, PilotlightError } from '../base/errors.ts';
import { KeyedMutex } from '../base/keyed-mutex.ts';
import { WorkQueue } from '../base/work-queue.ts';
import type { NamespaceOf } from '../pools/namespace-of.ts';
import type { Pool, Render } from '../pools/pool.ts';
import { publishModeOf } from '../pools/publish-mode.ts';
import type { Publisher, PublishStep } from '../render/publish.ts';
import { type CanaryStatus, canaryStatuses, haveAllBooted } from './canaries.ts';
import {
  canariesOf,
  candidateOf,
  isSameResult,
  isUnrecorded,
  revisionOf,
  type RevisionRecord,
} from './record.ts';
import { follow, promote, withResult } from './rules.ts';
import type { RevisionService, RevisionServiceOptions } from './service.ts';

/** A trial is polled, which costs the fetches of other pools nothing. */
const TRIAL_POLL_MS = 250;
/** A restore may bring a pool's record of revisions back before the pool itself. */
const ORPHAN_GRACE_MS = 3_600_000;

export interface RevisionControllerOptions extends RevisionServiceOptions {
  revisions: RevisionService;
  log: Logger;
  namespaceOf?: NamespaceOf | undefined;
}

/**
 * Records each result of a pool's inputs as a revision, and keeps the revision that is to serve in
 * the pool's own record, where every replica of any version finds it. The record of revisions is
 * always written first, so the next leader finishes what a crash cut short. It lasts for one term.
 */
export class RevisionController implements Publisher {
  readonly #options: RevisionControllerOptions;
  readonly #signal: AbortSignal;
  readonly #queue: WorkQueue;
  readonly #mutex = new KeyedMutex();
  readonly #orphanedAt = new WeakMap<RevisionRecord, number>();
  /** The records whose overdue canaries, or lost payload, have been logged. */
  readonly #logged = { overdue: new WeakSet<RevisionRecord>(), lost: new WeakSet<Render>() };

  constructor(options: RevisionControllerOptions, signal: AbortSignal) {
    this.#options = options;
    this.#signal = signal;
    this.#queue = new WorkQueue(signal, options.namespaceOf);
  }

  /** Resolves when the term has ended. */
  async run(): Promise<void> {
    const { store, revisions, log } = this.#options;
    const { records } = revisions.collection;
    const onChange = (name: string): void => {
      if (records.has(name)) this.#queue.add(name);
    };
    store.index.subscribe(onChange, this.#signal);
    revisions.subscribe(onChange, this.#signal);
    for (const name of records.keys()) onChange(name);
    const onFirstFailure = (pool: string, error: unknown): void =>
      log.warn({ pool, cause: messageOf(error) }, 'revision not published; retrying');
    await this.#queue.reconcile({ concurrency: 4, maxDelayMs: 2000, onFirstFailure }, (name) =>
      this.reconcile(name),
    );
  }

  withLatest(pool: Pool): Pool {
    return this.#options.revisions.withLatest(pool);
  }

  publish(name: string, step: PublishStep): Promise<void> {
    const { store, revisions } = this.#options;
    return this.#mutex.runExclusive(name, async () => {
      const pool = store.index.pool(name);
      const changes = pool && step(this.withLatest(pool));
      if (!pool || !changes) return;
      const { render } = changes;
      if (render && this.#needsRecord(pool, render)) await this.#record(pool, render);
      if (render) await revisions.copyIfNeeded(pool, render);

      const record = revisions.stored(pool);
      const serving = record && (await this.#prepareServing(pool, record));
      await store.pools.update(name, (stored) => {
        const next = step(this.withLatest(stored));
        if (revisions.stored(stored)) return this.#withServing(stored, serving, next);
        if (!next?.render || !this.#needsRecord(stored, next.render)) return next;
        throw new PilotlightError('Unavailable', 'the pool changed while its result was recorded');
      });
    });
  }

  /** Brings one pool in line with its record of revisions. */
  reconcile(name: string): Promise<void> {
    const { store, revisions } = this.#options;
    const step = async (): Promise<void> => {
      let pool = store.index.pool(name);
      if (!pool || !revisions.stored(pool)) return this.#dropOrphan(name);
      if (this.#hasUnrecorded(pool) && pool.render) await this.#record(pool, pool.render);
      await this.#advance(pool);

      pool = store.index.pool(name) ?? pool;
      const record = revisions.stored(pool);
      const serving = record && (await this.#prepareServing(pool, record));
      if (!this.#withServing(pool, serving)) return;
      await store.pools.update(name, (stored) => this.#withServing(stored, serving));
    };
    return this.#mutex.runExclusive(name, step).catch(ignoreNotFound);
  }

  #needsRecord(pool: Pool, render: Render): boolean {
    const record = this.#options.revisions.stored(pool);
    if (!record) return pool.render !== undefined && !isSameResult(pool.render, render);
    return !isDeepStrictEqual(revisionOf(record, record.latest)?.render, render);
  }

  #hasUnrecorded(pool: Pool): boolean {
    const { revisions, inputKey } = this.#options;
    const record = revisions.stored(pool);
    return Boolean(record && pool.render && isUnrecorded(record, pool.render, inputKey(pool)));
  }

  async #record(pool: Pool, render: Render): Promise<void> {
    const { revisions, log } = this.#options;
    const before = revisions.recordOf(pool);
    const rule = (record: RevisionRecord): RevisionRecord =>
      this.#signal.aborted ? record : withResult(record, render, publishModeOf(pool), Date.now());
    const { latest, serving } = await revisions.update(pool, rule, render);
    if (latest === before?.latest) return;
    log.info({ pool: pool.name, revision: latest, serving }, 'revision recorded');
  }

  /** Promotes a candidate whose canaries have booted, or whose pool publishes by itself. */
  async #advance(pool: Pool): Promise<void> {
    const { revisions, inputKey, log } = this.#options;
    const mode = publishModeOf(pool);
    const rule = (record: RevisionRecord): RevisionRecord => {
      if (record.pin || !candidateOf(record) || this.#signal.aborted) return record;
      if (mode === 'booted' && haveAllBooted(this.#canaries(pool, record))) return promote(record);
      // An edit that turns to `auto` may also change the config, and then this candidate is stale.
      const isCurrent = revisionOf(record, record.latest)?.render.key === inputKey(pool);
      return isCurrent ? follow(record, mode) : record;
    };
    const before = revisions.stored(pool);
    if (!before) return;
    if (canariesOf(before).length > 0) this.#watchTrial(pool, before);
    if (rule(before) === before) return;

    const { serving: revision } = await revisions.update(pool, rule);
    if (revision === before.serving) return;
    const entry = { action: 'promoteRevision', who: `publish: ${mode}`, pool: pool.name, revision };
    log.info({ ...entry, result: 'done' }, 'audit');
  }

  #watchTrial(pool: Pool, record: RevisionRecord): void {
    this.#queue.addAfter(pool.name, TRIAL_POLL_MS);
    if (this.#logged.overdue.has(record)) return;
    const overdue = this.#canaries(pool, record).filter(({ state }) => state === 'overdue');
    if (overdue.length === 0) return;
    this.#logged.overdue.add(record);
    const canaries = overdue.map(({ machine, tokenId }) => machine ?? tokenId);
    const fields = { pool: pool.name, candidate: record.latest, canaries };
    this.#options.log.warn(fields, 'canary overdue; the candidate is held back');
  }

  #canaries(pool: Pool, record: RevisionRecord): CanaryStatus[] {
    const { store, history } = this.#options;
    return canaryStatuses(pool, record, { index: store.index, history }, Date.now());
  }

  /** Makes sure that the payload which is to serve is among the payloads. Undefined if it is lost. */
  async #prepareServing(pool: Pool, record: RevisionRecord): Promise<Render | undefined> {
    const { store, revisions, log } = this.#options;
    const render = revisionOf(record, record.serving)?.render;
    if (!render || render.digest === pool.render?.digest) return render;
    const { digest } = render;
    if (await store.payloads.read(digest).catch(ignoreLost)) return render;
    const copy = await store.blobs.read(digest).catch(ignoreLost);
    if (copy) {
      await store.payloads.put(digest, copy);
      return render;
    }
    if (this.#logged.lost.has(render)) return undefined;
    await revisions.renderAgain(digest);
    this.#logged.lost.add(render);
    log.error({ pool: pool.name, revision: record.serving, digest }, 'stored revision lost');
    return undefined;
  }

  /** Returns `changes` with the render that is to serve, or undefined if nothing is to be written. */
  #withServing(
    pool: Pool,
    serving: Render | undefined,
    changes?: ReturnType<PublishStep>,
  ): ReturnType<PublishStep> {
    const record = this.#options.revisions.stored(pool);
    const wanted = record && revisionOf(record, record.serving)?.render;
    // Whatever makes this false has also queued the pool again.
    const isDue = serving && isDeepStrictEqual(serving, wanted) && !this.#hasUnrecorded(pool);
    const render = isDue ? serving : pool.render;
    if (this.#signal.aborted || (!changes && isDeepStrictEqual(render, pool.render))) return;
    return { ...changes, render };
  }

  async #dropOrphan(name: string): Promise<void> {
    const { store, revisions } = this.#options;
    const record = revisions.collection.records.get(name);
    if (!record) return;
    const since = this.#orphanedAt.get(record) ?? performance.now();
    this.#orphanedAt.set(record, since);
    const isWorthKeeping = record.revisions.length > 1 || record.pin;
    const leftMs = isWorthKeeping ? since + ORPHAN_GRACE_MS - performance.now() : 0;
    if (leftMs > 0) {
      this.#queue.addAfter(name, leftMs);
      return;
    }
    await store.sync();
    if (store.index.pool(name)?.uid === record.poolUid) return;
    await revisions.forget({ name, uid: record.poolUid });
  }
}
