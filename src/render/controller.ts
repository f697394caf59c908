import { isDeepStrictEqual } from 'node:util';
import { LRUCache } from 'lru-cache';
import type { Logger } from 'pino';
import { hasCode, ignoreNotFound, messageOf } from '../base/errors.ts';
import { WorkQueue } from '../base/work-queue.ts';
import type { ConfigEngine } from '../ignition/engine.ts';
import { checkInOf } from '../pools/check-in.ts';
import type { NamespaceOf } from '../pools/namespace-of.ts';
import {
  type Failure,
  latestRender,
  type Pool,
  type PoolRecord,
  type Render,
} from '../pools/pool.ts';
import { type RendererName, rendererOf } from '../pools/source.ts';
import type { Store } from '../pools/store.ts';
import { type Outcome, RenderAttempt, type TimedStage } from './attempt.ts';
import { RenderJob } from './job.ts';
import type { RenderPlanner } from './planner.ts';
import {
  changesToPublish,
  type FitCheck,
  type Publisher,
  type PublishGate,
  refusedResult,
} from './publish.ts';

const LOCAL_CONCURRENCY = 4;
const POOLS_LOGGED = 5;

export interface AttemptReport {
  renderer: RendererName;
  stages: TimedStage[];
  outcome: Outcome;
}

/** What only the process that renders a pool knows about it. */
export interface RenderProgress {
  /** The stages of the attempt in progress, or else the last one. */
  stages: TimedStage[];
  /** The render is due, but waits for a slot under the concurrency cap. */
  queued: boolean;
  failure?: Failure | undefined;
  retryAt?: number | undefined;
}

export interface RenderControllerOptions {
  store: Pick<Store, 'index' | 'pools' | 'payloads'>;
  planner: RenderPlanner;
  engine: ConfigEngine;
  log: Logger;
  timeoutMs: number;
  concurrency: number;
  onAttempt: (report: AttemptReport) => void;
  /** Without a gate, every valid render is published. */
  gate?: PublishGate;
  checkFit?: FitCheck;
  /** Without a publisher, every published render serves at once. */
  publisher?: Publisher;
  /** With this, namespaces take turns, and none gets every slot. */
  namespaceOf?: NamespaceOf | undefined;
}

/**
 * Renders each distinct input once, and points the pools that want it at the result. Rendering is
 * keyed by input and publishing by pool, so a late result cannot reach a pool that has moved on.
 * A controller lasts for one term as leader.
 */
export class RenderController {
  readonly #options: RenderControllerOptions;
  readonly #signal: AbortSignal;
  readonly #publisher: Publisher;
  readonly #jobs = new Map<string, RenderJob>();
  readonly #jobOfPool = new Map<string, RenderJob>();
  /** Renders that no pool wants any more. Undoing an edit finds them here. */
  readonly #recent = new LRUCache<string, Render>({ max: 1000 });
  readonly #localQueue: WorkQueue;
  readonly #cappedQueue: WorkQueue;
  readonly #publishQueue: WorkQueue;

  constructor(options: RenderControllerOptions, signal: AbortSignal) {
    this.#options = options;
    this.#signal = signal;
    this.#publisher = options.publisher ?? {
      withLatest: (pool) => pool,
      publish: (name, step) => options.store.pools.update(name, step),
    };
    const { namespaceOf } = options;
    const namespaceOfJob =
      namespaceOf && ((key: string) => namespaceOf(this.#jobs.get(key)?.owner));
    this.#localQueue = new WorkQueue(signal, namespaceOfJob);
    this.#cappedQueue = new WorkQueue(signal, namespaceOfJob);
    this.#publishQueue = new WorkQueue(signal, namespaceOf);
  }

  get queueDepth(): number {
    return this.#localQueue.depth + this.#cappedQueue.depth;
  }

  /** Resolves when the term has ended and every render has cleaned up. */
  async run(): Promise<void> {
    const { store, planner, log, concurrency } = this.#options;
    const reconcileAll = (): void => {
      for (const { name } of store.index.pools()) this.#reconcile(name);
    };
    store.index.subscribe((name) => this.#reconcile(name), this.#signal);
    planner.subscribe(reconcileAll, this.#signal);
    this.#options.gate?.subscribe(reconcileAll);
    this.#signal.addEventListener('abort', () => {
      for (const job of this.#jobs.values()) job.attempt?.cancel();
    });
    // This precedes every render, so that each job knows the stored renders of all its pools.
    reconcileAll();
    const onFirstFailure = (pool: string, error: unknown): void =>
      log.warn({ pool, cause: messageOf(error) }, 'render result not stored; retrying');
    const publishing = { concurrency: 4, maxDelayMs: 2000, onFirstFailure };
    await Promise.all([
      this.#localQueue.consume(LOCAL_CONCURRENCY, (key) => this.#runJob(key)),
      this.#cappedQueue.consume(concurrency, (key) => this.#runJob(key)),
      this.#publishQueue.reconcile(publishing, (name) => this.#publish(name)),
    ]);
  }

  progress(poolName: string): RenderProgress | undefined {
    const job = this.#jobOfPool.get(poolName);
    if (!job) return undefined;
    const dueInMs = job.dueInMs();
    return {
      stages: job.attempt?.stages ?? [],
      queued: !job.attempt?.running && dueInMs === 0,
      failure: job.failure,
      retryAt: job.failure && Date.now() + Math.round(dueInMs),
    };
  }

  /** Whether any retry would come sooner if a node waited, on this replica or another. */
  get hasFailingCostlyRender(): boolean {
    return [...this.#jobs.values()].some(({ plan, failure }) => plan.cost === 'costly' && failure);
  }

  /** A costly render that keeps failing is retried sooner while a node waits for it. */
  noteWaitingNode(poolName: string): void {
    const job = this.#jobOfPool.get(poolName);
    if (!job?.failure) return;
    job.noteWaitingNode();
    this.#schedule(job);
  }

  #reconcile(name: string): void {
    const pool = this.#options.store.index.pool(name);
    const plan = pool && this.#options.planner.planFor(pool);
    const before = this.#jobOfPool.get(name);
    if (before && before.plan.key !== plan?.key) this.#detach(before, name);
    if (!pool || !plan) return;

    const job = this.#jobs.get(plan.key) ?? new RenderJob(plan, rendererOf(pool.source));
    this.#jobs.set(plan.key, job);
    this.#jobOfPool.set(name, job);
    this.#noteOwner(job, name);
    const latest = this.#publisher.withLatest(pool);
    job.observe(latest, plan);
    this.#schedule(job);
    // Check-in may have been turned on for a render that is published already.
    if (changesToPublish(job.result, latest) ?? checkInOf(pool)) this.#publishQueue.add(name);
  }

  /** A pool must not wait behind another namespace's backlog because both have the same input. */
  #noteOwner(job: RenderJob, poolName: string): void {
    const { namespaceOf } = this.#options;
    if (job.pools.size === 0) {
      job.owner = poolName;
    } else if (job.owner !== undefined && namespaceOf?.(job.owner) !== namespaceOf?.(poolName)) {
      job.owner = undefined;
      // The caller schedules the job again, which puts it in its new group.
      this.#queueOf(job).remove(job.plan.key);
    }
  }

  #detach(job: RenderJob, poolName: string): void {
    this.#jobOfPool.delete(poolName);
    job.removePool(poolName);
    if (job.pools.size > 0) return;
    this.#jobs.delete(job.plan.key);
    this.#queueOf(job).remove(job.plan.key);
    job.attempt?.cancel();
    const { key, render } = job.result;
    if (render) this.#recent.set(key, render);
  }

  #queueOf(job: RenderJob): WorkQueue {
    return job.plan.cost === 'local' ? this.#localQueue : this.#cappedQueue;
  }

  #schedule(job: RenderJob): void {
    // `#runJob` schedules the job again when it is done.
    if (job.attempt?.running) return;
    this.#queueOf(job).addAfter(job.plan.key, job.dueInMs());
  }

  async #runJob(key: string): Promise<void> {
    const job = this.#jobs.get(key);
    if (!job) return;
    const wanted = (): boolean => this.#jobs.get(key) === job && !this.#signal.aborted;
    if (job.mayReuse) await this.#reuse(job);
    if (wanted() && job.dueInMs() === 0) await this.#attempt(job);
    if (!wanted()) return;
    this.#schedule(job);
    for (const name of job.pools.keys()) this.#publishQueue.add(name);
  }

  async #reuse(job: RenderJob): Promise<void> {
    const render = this.#recent.get(job.plan.key);
    if (!render) return;
    this.#recent.delete(job.plan.key);
    await this.#options.store.payloads.read(render.digest).then(
      () => job.adopt(render),
      () => undefined,
    );
  }

  async #attempt(job: RenderJob): Promise<void> {
    const attempt = new RenderAttempt(job.plan, { ...this.#options, pool: job.owner });
    const unsaved = job.begin(attempt);
    const outcome = await attempt.run(unsaved, job.isRequested);
    this.#options.onAttempt({ renderer: job.renderer, stages: attempt.stages, outcome });
    if (outcome.kind === 'cancelled') return;
    job.finish(outcome);

    const { log } = this.#options;
    const fields = { pools: [...job.pools.keys()].slice(0, POOLS_LOGGED), renderer: job.renderer };
    if (outcome.kind === 'failed') {
      const { code, stage, message: cause } = outcome.failure;
      const retryInMs = Math.round(job.dueInMs());
      log.warn({ ...fields, code, stage, cause, retryInMs }, 'render failed');
    } else {
      const { digest, bytes, spec, warnings } = outcome.payload.render;
      log.info({ ...fields, digest, bytes, spec, warnings }, 'payload rendered');
    }
  }

  async #publish(name: string): Promise<void> {
    const { store, planner, gate, checkFit } = this.#options;
    const [pool, job] = [store.index.pool(name), this.#jobOfPool.get(name)];
    if (!pool || !job) return;
    const publisher = this.#publisher;
    const { render } = job.result;
    const changesFor = (stored: Pool, refusal?: Failure): Partial<PoolRecord> | undefined => {
      // A job that has rendered again meanwhile queues the pool again.
      const isSame = this.#jobOfPool.get(name) === job && job.result.render === render;
      if (!isSame || job.plan.key !== planner.planFor(stored)?.key || this.#signal.aborted) return;
      return changesToPublish(refusal ? refusedResult(job.result, refusal) : job.result, stored);
    };
    const write = async (refusal?: Failure): Promise<void> => {
      if (!changesFor(publisher.withLatest(store.index.pool(name) ?? pool), refusal)) return;
      await publisher.publish(name, (stored) => changesFor(stored, refusal)).catch(ignoreNotFound);
    };

    const admit = async (): Promise<void> => {
      const misfit = render && (await checkFit?.(pool, render));
      if (misfit) return write(misfit);
      const latest = publisher.withLatest(store.index.pool(name) ?? pool);
      const next = changesFor(latest)?.render;
      if (!gate || !next || isDeepStrictEqual(next, latestRender(latest))) return write();
      return gate.admit(pool, next, write);
    };
    await admit().catch((error: unknown) => {
      if (!hasCode(error, 'PayloadLost')) throw error;
      job.force();
      this.#schedule(job);
    });
  }
}
