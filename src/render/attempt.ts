import { digestOf } from '../base/digest.ts';
import { formatDuration } from '../base/duration.ts';
import { messageOf } from '../base/errors.ts';
import { unlessAborted } from '../base/wait.ts';
import { type ConfigEngine, errorLine, TaskContext, warningLines } from '../ignition/engine.ts';
import type { Failure, Render } from '../pools/pool.ts';
import type { Store } from '../pools/store.ts';
import { type Plan, type Rendered, RenderError, type Stage, withoutNumbers } from './renderer.ts';

export interface TimedStage extends Stage {
  startedAt: number;
  /** Absent while the stage lasts. */
  endedAt?: number;
}

export interface ValidPayload {
  render: Render;
  bytes: Buffer;
}

export interface FailedOutcome {
  kind: 'failed';
  failure: Failure;
  permanent: boolean;
  /** Failures with equal fingerprints have the same code, stage and cause. It is never stored. */
  fingerprint: string;
  /** A valid payload that only the store refused. The next attempt starts from it. */
  unsaved?: ValidPayload | undefined;
}

export type Outcome =
  { kind: 'rendered'; payload: ValidPayload } | FailedOutcome | { kind: 'cancelled' };

export interface AttemptOptions {
  store: Pick<Store, 'payloads'>;
  engine: Pick<ConfigEngine, 'checkPayload'>;
  timeoutMs: number;
  /** The pool that the attempt's work on other threads counts against. */
  pool?: string | undefined;
}

/** Runs a plan once, within one deadline: renders, validates and stores the payload. */
export class RenderAttempt {
  readonly stages: TimedStage[] = [];
  readonly #plan: Plan;
  readonly #options: AttemptOptions;
  readonly #abort = new AbortController();
  readonly #clockOffset = Date.now() - performance.now();
  #cancelled = false;
  #timeoutError: RenderError | undefined;

  constructor(plan: Plan, options: AttemptOptions) {
    this.#plan = plan;
    this.#options = options;
  }

  /** An attempt runs from the start of its first stage to the end of its last. */
  get running(): boolean {
    const last = this.stages.at(-1);
    return last !== undefined && last.endedAt === undefined;
  }

  cancel(): void {
    this.#cancelled = true;
    this.#abort.abort();
  }

  /** Never rejects. Resolves only after the renderer has cleaned up. */
  async run(unsaved?: ValidPayload, requested = false): Promise<Outcome> {
    const deadline = setTimeout(() => this.#timeOut(), this.#options.timeoutMs);
    let payload = unsaved;
    try {
      payload ??= await this.#validate(await this.#render(requested));
      this.#enter({ name: 'store' });
      const stored = this.#options.store.payloads.put(payload.render.digest, payload.bytes);
      await unlessAborted(stored, this.#abort.signal);
      return { kind: 'rendered', payload };
    } catch (error) {
      return this.#cancelled ? { kind: 'cancelled' } : this.#failed(error, payload);
    } finally {
      clearTimeout(deadline);
      this.#endStage();
    }
  }

  async #render(requested: boolean): Promise<Rendered> {
    const stages = this.#plan.render(this.#abort.signal, { requested, pool: this.#options.pool });
    for (;;) {
      const step = await stages.next();
      if (step.done) return step.value;
      this.#enter(step.value);
    }
  }

  async #validate({ bytes, warnings }: Rendered): Promise<ValidPayload> {
    this.#abort.signal.throwIfAborted();
    this.#enter({ name: 'validate' });
    const { engine, pool } = this.#options;
    const context = new TaskContext(pool, this.#abort.signal);
    const { summary, findings } = await engine.checkPayload(bytes, context);
    if (!summary) throw new RenderError('InvalidPayload', errorLine(findings));
    const render: Render = {
      key: this.#plan.key,
      digest: digestOf(bytes),
      bytes: bytes.length,
      spec: summary.spec,
      hasKernelArguments: summary.hasKernelArguments,
      renderedAt: Date.now(),
      // The renderer's own warnings are better, because they name the place in the input.
      warnings: warnings.length > 0 ? warnings : warningLines(findings),
    };
    return { render, bytes };
  }

  /** Returns a date that advances with the monotonic clock, so that stages have true durations. */
  #now(): number {
    return Math.round(this.#clockOffset + performance.now());
  }

  #enter(stage: Stage): void {
    const last = this.stages.at(-1);
    const continued = last?.name === stage.name ? this.stages.pop() : undefined;
    this.#endStage();
    this.stages.push({ ...stage, startedAt: continued?.startedAt ?? this.#now() });
  }

  #endStage(): void {
    const last = this.stages.at(-1);
    if (last) last.endedAt ??= this.#now();
  }

  #timeOut(): void {
    const stage = this.stages.at(-1) ?? { name: 'start', startedAt: this.#now() };
    const limit = formatDuration(this.#options.timeoutMs);
    const spent = formatDuration(this.#now() - stage.startedAt);
    const message = `not done within ${limit} (--render-timeout), after ${spent} in stage ${stage.name}`;
    this.#timeoutError = new RenderError(
      stage.overdue ?? 'Timeout',
      stage.detail ? `${message}: ${stage.detail}` : message,
      { fingerprint: `timeout ${withoutNumbers(stage.detail ?? '')}` },
    );
    this.#abort.abort(this.#timeoutError);
  }

  #failed(error: unknown, unsaved: ValidPayload | undefined): Outcome {
    const cause = this.#timeoutError ?? asRenderError(error);
    const { code, message, permanent } = cause;
    const stage = this.stages.at(-1)?.name ?? 'start';
    const failure = { key: this.#plan.key, code, stage, message };
    const fingerprint = `${code} ${stage} ${cause.fingerprint}`;
    return { kind: 'failed', failure, permanent, fingerprint, unsaved };
  }
}

function asRenderError(error: unknown): RenderError {
  if (error instanceof RenderError) return error;
  const message = messageOf(error);
  return new RenderError('StepFailed', message, { fingerprint: withoutNumbers(message) });
}
