import { LRUCache } from 'lru-cache';
import type { Logger } from 'pino';
import { hasCode, messageOf } from '../base/errors.ts';
import { WorkQueue } from '../base/work-queue.ts';
import type { ConfigEngine } from '../ignition/engine.ts';
import type { Failure, Pool, Render } from '../pools/pool.ts';
import { type RendererName, rendererOf } from '../pools/source.ts';
import type { Store } from '../pools/store.ts';
import { type Outcome, RenderAttempt, type TimedStage } from './attempt.ts';
import { RenderJob } from './job.ts';
import type { RenderPlanner } from './planner.ts';

const LOCAL_CONCURRENCY = 4;
const PUBLISH_CONCURRENCY = 4;
const PUBLISH_RETRY_MS = 2000;
const POOLS_LOGGED = 5;

export interface AttemptReport {
  renderer: RendererName;
  stages: TimedStage[];
  outcome: Outcome;
}

/** What only the process that renders a pool knows about it. */
export interface RenderProgress {
  /** Of the attempt in progress, or else the last one. */
  stages: TimedStage[];
  /** Due, but waiting for a place under the concurrency cap. */
  queued: boolean;
  failure?: Failure | undefined;
  retryAt?: number | undefined;
}

export interface RenderControllerOptions {
  store: Store;
  planner: RenderPlanner;
  engine: ConfigEngine;
  log: Logger;
  timeoutMs: number;
  concurrency: number;
  onAttempt: (report: AttemptReport) => void;
}

/**
 * Renders each distinct input once, and points the pools that want it at the result. Rendering is
 * keyed by input and publishing by pool, so a late result cannot reach a pool that has moved on.
 * A worker lasts for one term as leader.
 */
export class RenderController {
  readonly #options: RenderControllerOptions;
  readonly #signal: AbortSignal;
  readonly #jobs = new Map<string, RenderJob>();
  readonly #jobOfPool = new Map<string, RenderJob>();
  /** Renders that no pool wants any more. Undoing an edit finds them here. */
  readonly #recent = new LRUCache<string, Render>({ max: 1000 });
  readonly #local: WorkQueue;
  readonly #capped: WorkQueue;
  readonly #unpublished: WorkQueue;
  readonly #unwritable = new Set<string>();

  constructor(options: RenderControllerOptions, signal: AbortSignal) {
    this.#options = options;
    this.#signal = signal;
    this.#local = new WorkQueue(signal);
    this.#capped = new WorkQueue(signal);
    this.#unpublished = new WorkQueue(signal);
  }

  get queueDepth(): number {
    return this.#local.depth + this.#capped.depth;
  }

  /** Resolves when the term has ended and every render has cleaned up. */
  async run(): Promise<void> {
    const { store, planner, concurrency } = this.#options;
    const reconcileAll = (): void => {
      for (const { name } of store.index.pools()) this.#reconcile(name);
    };
    store.index.subscribe((name) => this.#reconcile(name), this.#signal);
    planner.subscribe(reconcileAll, this.#signal);
    this.#signal.addEventListener('abort', () => {
      for (const job of this.#jobs.values()) job.attempt?.cancel();
    });
    // Before any render begins, so that each job knows of the stored renders of all its pools.
    reconcileAll();
    await Promise.all([
      this.#local.consume(LOCAL_CONCURRENCY, (key) => this.#work(key)),
      this.#capped.consume(concurrency, (key) => this.#work(key)),
      this.#unpublished.consume(PUBLISH_CONCURRENCY, (name) => this.#publish(name)),
    ]);
  }

  progress(poolName: string): RenderProgress | undefined {
    const job = this.#jobOfPool.get(poolName);
    if (!job) return undefined;
    const dueAt = job.dueAt();
    return {
      stages: job.attempt?.stages ?? [],
      queued: !job.attempt?.running && dueAt <= Date.now(),
      failure: job.failure,
      retryAt: job.failure && Math.max(dueAt, Date.now()),
    };
  }

  /** Whether it matters just now that a node waits, on this replica or another. */
  get wantsToHearOfNodes(): boolean {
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
    if (before && before.plan.key !== plan?.key) this.#leave(before, name);
    if (!pool || !plan) return;

    const job = this.#jobs.get(plan.key) ?? new RenderJob(plan, rendererOf(pool.source));
    this.#jobs.set(plan.key, job);
    this.#jobOfPool.set(name, job);
    job.observe(pool, plan);
    this.#schedule(job);
    if (job.changesFor(pool)) this.#unpublished.add(name);
  }

  #leave(job: RenderJob, poolName: string): void {
    this.#jobOfPool.delete(poolName);
    job.forget(poolName);
    if (job.pools.size > 0) return;
    this.#jobs.delete(job.plan.key);
    this.#queueOf(job).remove(job.plan.key);
    job.attempt?.cancel();
    if (job.render) this.#recent.set(job.plan.key, job.render);
  }

  #queueOf(job: RenderJob): WorkQueue {
    return job.plan.cost === 'local' ? this.#local : this.#capped;
  }

  #schedule(job: RenderJob): void {
    // `#work` schedules the job again when it is done.
    if (job.attempt?.running) return;
    this.#queueOf(job).add(job.plan.key, job.dueAt());
  }

  async #work(key: string): Promise<void> {
    const job = this.#jobs.get(key);
    if (!job) return;
    const wanted = (): boolean => this.#jobs.get(key) === job && !this.#signal.aborted;
    if (!job.render && job.mayReuse) await this.#reuse(job);
    if (wanted() && job.dueAt() <= Date.now()) await this.#attempt(job);
    if (!wanted()) return;
    this.#schedule(job);
    for (const name of job.pools.keys()) this.#unpublished.add(name);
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
    const attempt = new RenderAttempt(job.plan, this.#options);
    job.begin(attempt);
    const outcome = await attempt.run(job.unsaved, job.isRequested);
    this.#options.onAttempt({ renderer: job.renderer, stages: attempt.stages, outcome });
    if (outcome.kind === 'cancelled') return;
    job.settle(outcome);

    const { log } = this.#options;
    const about = { pools: [...job.pools.keys()].slice(0, POOLS_LOGGED), renderer: job.renderer };
    if (outcome.kind === 'failed') {
      const { code, stage, message: cause } = outcome.failure;
      const retryInMs = Math.max(0, Math.round(job.dueAt() - Date.now()));
      log.warn({ ...about, code, stage, cause, retryInMs }, 'render failed');
    } else {
      const { digest, bytes, spec, warnings } = outcome.product.render;
      log.info({ ...about, digest, bytes, spec, warnings }, 'payload rendered');
    }
  }

  async #publish(name: string): Promise<void> {
    const { store, planner, log } = this.#options;
    const changesFor = (pool: Pool): ReturnType<RenderJob['changesFor']> => {
      const job = this.#jobOfPool.get(name);
      const current = job?.plan.key === planner.planFor(pool)?.key && !this.#signal.aborted;
      return current ? job?.changesFor(pool) : undefined;
    };
    try {
      const pool = store.index.pool(name);
      if (pool && changesFor(pool)) await store.pools.update(name, changesFor);
      this.#unwritable.delete(name);
    } catch (error) {
      if (hasCode(error, 'NotFound')) return;
      if (!this.#unwritable.has(name)) {
        log.warn({ pool: name, cause: messageOf(error) }, 'render result not stored; retrying');
      }
      this.#unwritable.add(name);
      this.#unpublished.add(name, Date.now() + PUBLISH_RETRY_MS);
    }
  }
}
