import { backoffMs } from '../base/retry.ts';
import {
  type Failure,
  openRequest,
  type Pool,
  type PoolRecord,
  type Render,
} from '../pools/pool.ts';
import type { RendererName } from '../pools/source.ts';
import type { Outcome, Product, RenderAttempt } from './attempt.ts';
import type { Plan } from './renderer.ts';

const RETRY_CAP_MS = 30_000;
const IDLE_RETRY_CAP_MS = 5 * 60_000;
const PERMANENT_RETRY_MS = 10 * 60_000;

interface Setback {
  failure: Failure;
  permanent: boolean;
  at: number;
  /** Failures in a row. */
  count: number;
  jitter: number;
  nodeWaits: boolean;
}

/** One distinct input: the pools that want it, what came of it so far, and when to try next. */
export class RenderJob {
  readonly plan: Plan;
  readonly renderer: RendererName;
  /** The refresh period of each pool, by name. */
  readonly pools = new Map<string, number | undefined>();
  /** The attempt in progress, or else the last one. */
  attempt: RenderAttempt | undefined;
  unsaved: Product | undefined;
  #render: Render | undefined;
  #setback: Setback | undefined;
  #tried = false;
  #urgent = false;
  /** Begins at now, whatever the payload's age, so that a restart renders nothing. */
  #checkedAt = Date.now();
  /** Render requests by pool: those seen, those that the attempt began with, those it met. */
  readonly #requested = new Map<string, string>();
  #answering = new Map<string, string>();
  #answered = new Map<string, string>();

  constructor(plan: Plan, renderer: RendererName) {
    this.plan = plan;
    this.renderer = renderer;
  }

  get render(): Render | undefined {
    return this.#render;
  }

  get failure(): Failure | undefined {
    return this.#setback?.failure;
  }

  /** Whether the latest attempt began with a render request that is still unanswered. */
  get isRequested(): boolean {
    return [...this.#answering].some(([pool, id]) => this.#answered.get(pool) !== id);
  }

  /** Whether a stored payload of this input would do, in place of a render. */
  get mayReuse(): boolean {
    return !this.#tried && !this.#urgent && this.plan.refreshMs === undefined;
  }

  /** Takes in a pool that wants this input, as it is now. */
  observe(pool: Pool, plan: Plan): void {
    const { key } = this.plan;
    // A failure left by an earlier server stands until this one has its own decision.
    if (!this.pools.has(pool.name) && !this.#tried && pool.failure?.key === key)
      this.#urgent = true;
    this.pools.set(pool.name, plan.refreshMs);
    if (pool.render?.key === key) this.adopt(pool.render);

    const request = openRequest(pool);
    if (request !== undefined && this.#requested.get(pool.name) !== request) {
      this.#requested.set(pool.name, request);
      this.#urgent = true;
    }
  }

  forget(poolName: string): void {
    this.pools.delete(poolName);
    this.#requested.delete(poolName);
  }

  /** Takes a stored render of this input, unless it has a newer one or one of its own. */
  adopt(render: Render): void {
    if (this.#render && (this.#tried || this.#render.renderedAt >= render.renderedAt)) return;
    this.#render = render;
  }

  noteWaitingNode(): void {
    if (this.#setback) this.#setback.nodeWaits = true;
  }

  /** When the next attempt should begin. Infinity if none is needed. */
  dueAt(): number {
    if (this.#urgent) return 0;
    if (this.#setback) return this.#setback.at + this.#retryDelayMs(this.#setback);
    if (!this.#render) return 0;
    if (this.plan.refreshMs === undefined) return Infinity;
    return this.#checkedAt + Math.min(...[...this.pools.values()].map((ms) => ms ?? Infinity));
  }

  begin(attempt: RenderAttempt): void {
    this.attempt = attempt;
    // A request is answered only by a render that began after it.
    if (this.#urgent) this.unsaved = undefined;
    this.#urgent = false;
    this.#answering = new Map(this.#requested);
  }

  settle(outcome: Exclude<Outcome, { kind: 'cancelled' }>): void {
    this.#tried = true;
    if (outcome.kind === 'failed') {
      const { failure, permanent, unsaved } = outcome;
      const count = (this.#setback?.count ?? 0) + 1;
      const at = Date.now();
      this.#setback = { failure, permanent, at, count, jitter: Math.random(), nodeWaits: false };
      this.unsaved = unsaved;
      return;
    }
    const { render } = outcome.product;
    // A refresh that found nothing new costs no write.
    if (this.isRequested || render.digest !== this.#render?.digest) this.#render = render;
    this.#answered = this.#answering;
    this.#setback = this.unsaved = undefined;
    this.#checkedAt = Date.now();
  }

  /** What must be written for `pool` to show this job's result; undefined if nothing. */
  changesFor(pool: Pool): Partial<PoolRecord> | undefined {
    const renderAnswer = this.#answered.get(pool.name) ?? pool.renderAnswer;
    // The request may be for a lost payload, which must not be handed back.
    const held = openRequest({ ...pool, renderAnswer }) !== undefined && !pool.render;
    const render = held ? undefined : (this.#render ?? pool.render);
    const inherited = !this.#tried && pool.failure?.key === this.plan.key;
    const failure = inherited ? pool.failure : this.failure;

    const same =
      renderAnswer === pool.renderAnswer &&
      renderIdentity(render) === renderIdentity(pool.render) &&
      failureIdentity(failure) === failureIdentity(pool.failure);
    return same ? undefined : { render, failure, renderAnswer };
  }

  #retryDelayMs({ permanent, count, jitter, nodeWaits }: Setback): number {
    if (permanent) return PERMANENT_RETRY_MS;
    const idle = this.plan.cost === 'costly' && !nodeWaits;
    return backoffMs(count, idle ? IDLE_RETRY_CAP_MS : RETRY_CAP_MS, jitter);
  }
}

function renderIdentity(render: Render | undefined): string | undefined {
  return render && `${render.key} ${render.digest} ${render.renderedAt}`;
}

/** A failure that differs only in a duration, a port or a count is not worth another write. */
function failureIdentity(failure: Failure | undefined): string | undefined {
  if (!failure) return undefined;
  const cause = failure.message.replace(/(\d+(ms|[dhms])?)+/g, '#');
  return `${failure.key} ${failure.code} ${failure.stage} ${cause}`;
}
