import { backoffMs } from '../base/retry.ts';
import {
  type Failure,
  latestRender,
  pendingRequest,
  type Pool,
  type Render,
} from '../pools/pool.ts';
import type { RendererName } from '../pools/source.ts';
import type { FailedOutcome, Outcome, RenderAttempt, ValidPayload } from './attempt.ts';
import type { JobResult } from './publish.ts';
import type { Plan } from './renderer.ts';

const RETRY_CAP_MS = 30_000;
const IDLE_RETRY_CAP_MS = 5 * 60_000;
const PERMANENT_RETRY_MS = 10 * 60_000;

interface FailedState extends FailedOutcome {
  since: number;
  /** The first failure in a row with this fingerprint. A repeat is not worth another write. */
  toPublish: Failure;
  failuresInARow: number;
  jitter: number;
  nodeIsWaiting: boolean;
}

/** How the job's last attempt ended. The state holds while the next attempt runs. */
type JobState = { kind: 'untried' | 'rendered'; since: number } | FailedState;

/** One distinct input: the pools that want it, its result so far, and when to try next. */
export class RenderJob {
  readonly plan: Plan;
  readonly renderer: RendererName;
  /** The refresh period of each pool, by name. */
  readonly pools = new Map<string, number | undefined>();
  /**
   * The pool in whose namespace the job waits its turn. A job that several namespaces have wanted
   * has none, and waits among the server's own.
   */
  owner: string | undefined;
  /** The attempt in progress, or else the last one. */
  attempt: RenderAttempt | undefined;
  /** The refresh period starts now, whatever the payload's age, so a restart renders nothing. */
  #state: JobState = { kind: 'untried', since: performance.now() };
  #render: Render | undefined;
  /** Whether the next attempt must start at once, and must not reuse an earlier payload. */
  #forced = false;
  /** Render request ids by pool: the latest, those of the last attempt, and of the last success. */
  readonly #requested = new Map<string, string>();
  #answering = new Map<string, string>();
  #answered = new Map<string, string>();

  constructor(plan: Plan, renderer: RendererName) {
    this.plan = plan;
    this.renderer = renderer;
  }

  get result(): JobResult {
    const [state, { key }] = [this.#state, this.plan];
    const failure = state.kind === 'failed' ? state.toPublish : undefined;
    return { key, state: state.kind, render: this.#render, failure, answered: this.#answered };
  }

  get failure(): Failure | undefined {
    return this.#state.kind === 'failed' ? this.#state.failure : undefined;
  }

  /** Whether the latest attempt began with a render request that is still unanswered. */
  get isRequested(): boolean {
    return [...this.#answering].some(([pool, id]) => this.#answered.get(pool) !== id);
  }

  /** Whether the job has no render, and a stored one of this input would do in place of a new one. */
  get mayReuse(): boolean {
    const isNew = this.#state.kind === 'untried' && !this.#render;
    return isNew && !this.#forced && this.plan.refreshMs === undefined;
  }

  /** Adds a pool that wants this input, or notes that it has changed. */
  observe(pool: Pool, plan: Plan): void {
    // A failure that an earlier leader stored is checked at once, even if there is a render.
    const inherited = this.#state.kind === 'untried' && pool.failure?.key === plan.key;
    if (inherited && !this.pools.has(pool.name)) this.#forced = true;
    this.pools.set(pool.name, plan.refreshMs);
    const stored = latestRender(pool);
    if (stored?.key === plan.key) this.adopt(stored);

    const request = pendingRequest(pool);
    if (request !== undefined && this.#requested.get(pool.name) !== request) {
      this.#requested.set(pool.name, request);
      this.#forced = true;
    }
  }

  removePool(name: string): void {
    this.pools.delete(name);
    this.#requested.delete(name);
  }

  /** Takes a stored render of this input. It replaces an older one only while the job is untried. */
  adopt(render: Render): void {
    const isNewer = render.renderedAt > (this.#render?.renderedAt ?? 0);
    if (!this.#render || (isNewer && this.#state.kind === 'untried')) this.#render = render;
  }

  /** Starts another attempt at once, because the stored payload of this input is gone. */
  force(): void {
    this.#forced = true;
  }

  noteWaitingNode(): void {
    if (this.#state.kind === 'failed') this.#state.nodeIsWaiting = true;
  }

  /** Returns the time until the next attempt: 0 if it is due, and Infinity if none is needed. */
  dueInMs(): number {
    if (this.#forced) return 0;
    return Math.max(0, this.#state.since + this.#pauseMs() - performance.now());
  }

  /** Notes that `attempt` begins, and returns the unsaved payload that it may start from. */
  begin(attempt: RenderAttempt): ValidPayload | undefined {
    // A request is answered only by a render that began after it.
    const unsaved =
      this.#state.kind === 'failed' && !this.#forced ? this.#state.unsaved : undefined;
    this.attempt = attempt;
    this.#forced = false;
    this.#answering = new Map(this.#requested);
    return unsaved;
  }

  finish(outcome: Exclude<Outcome, { kind: 'cancelled' }>): void {
    if (outcome.kind === 'failed') {
      const last = this.#state.kind === 'failed' ? this.#state : undefined;
      this.#state = {
        ...outcome,
        since: performance.now(),
        toPublish: last?.fingerprint === outcome.fingerprint ? last.toPublish : outcome.failure,
        failuresInARow: (last?.failuresInARow ?? 0) + 1,
        jitter: Math.random(),
        nodeIsWaiting: false,
      };
      return;
    }
    const { render } = outcome.payload;
    // A refresh that found nothing new keeps the old render, and so costs no write.
    if (this.isRequested || render.digest !== this.#render?.digest) this.#render = render;
    this.#answered = this.#answering;
    this.#state = { kind: 'rendered', since: performance.now() };
  }

  #pauseMs(): number {
    if (this.#state.kind === 'failed') return this.#retryDelayMs(this.#state);
    if (!this.#render) return 0;
    if (this.plan.refreshMs === undefined) return Infinity;
    return Math.min(...[...this.pools.values()].map((ms) => ms ?? Infinity));
  }

  #retryDelayMs({ permanent, failuresInARow, jitter, nodeIsWaiting }: FailedState): number {
    if (permanent) return PERMANENT_RETRY_MS;
    const idle = this.plan.cost === 'costly' && !nodeIsWaiting;
    return backoffMs(failuresInARow, idle ? IDLE_RETRY_CAP_MS : RETRY_CAP_MS, jitter);
  }
}
