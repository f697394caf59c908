import { digestOf } from '../base/digest.ts';
import { formatDuration } from '../base/duration.ts';
import { messageOf } from '../base/errors.ts';
import { unlessAborted } from '../base/wait.ts';
import { type ConfigEngine, errorLine, warningLines } from '../ignition/engine.ts';
import type { Failure, Render } from '../pools/pool.ts';
import type { Store } from '../pools/store.ts';
import { type Plan, type Rendered, RenderError, type Stage } from './renderer.ts';

export interface TimedStage extends Stage {
  startedAt: number;
  /** Absent while the stage lasts. */
  endedAt?: number;
}

/** A payload that passed validation. */
export interface Product {
  render: Render;
  bytes: Buffer;
}

export type Outcome =
  | { kind: 'rendered'; product: Product }
  /** `unsaved` is a good payload that only the store refused. The next attempt begins with it. */
  | { kind: 'failed'; failure: Failure; permanent: boolean; unsaved?: Product | undefined }
  | { kind: 'cancelled' };

export interface AttemptTools {
  store: Pick<Store, 'payloads'>;
  engine: Pick<ConfigEngine, 'checkPayload'>;
  timeoutMs: number;
}

/** One try at a plan, within one deadline: render, validate, store. */
export class RenderAttempt {
  readonly stages: TimedStage[] = [];
  readonly #plan: Plan;
  readonly #tools: AttemptTools;
  readonly #stopper = new AbortController();
  #cancelled = false;
  #overdue: RenderError | undefined;

  constructor(plan: Plan, tools: AttemptTools) {
    this.#plan = plan;
    this.#tools = tools;
  }

  /** From its first stage until its last has ended. */
  get running(): boolean {
    const last = this.stages.at(-1);
    return last !== undefined && last.endedAt === undefined;
  }

  cancel(): void {
    this.#cancelled = true;
    this.#stopper.abort();
  }

  /** Never rejects. Resolves only after the renderer has cleaned up. */
  async run(unsaved?: Product, requested = false): Promise<Outcome> {
    const deadline = setTimeout(() => this.#expire(), this.#tools.timeoutMs);
    let product = unsaved;
    try {
      product ??= await this.#validate(await this.#render(requested));
      this.#enter({ name: 'store' });
      const stored = this.#tools.store.payloads.put(product.render.digest, product.bytes);
      await unlessAborted(stored, this.#stopper.signal);
      return { kind: 'rendered', product };
    } catch (error) {
      return this.#cancelled ? { kind: 'cancelled' } : this.#failed(error, product);
    } finally {
      clearTimeout(deadline);
      this.#endStage();
    }
  }

  async #render(requested: boolean): Promise<Rendered> {
    const stages = this.#plan.render(this.#stopper.signal, { requested });
    for (;;) {
      const step = await stages.next();
      if (step.done) return step.value;
      this.#enter(step.value);
    }
  }

  async #validate({ bytes, warnings }: Rendered): Promise<Product> {
    this.#stopper.signal.throwIfAborted();
    this.#enter({ name: 'validate' });
    const { engine } = this.#tools;
    const { summary, findings } = await engine.checkPayload(bytes, this.#stopper.signal);
    if (!summary) throw new RenderError('InvalidPayload', errorLine(findings));
    const render: Render = {
      key: this.#plan.key,
      digest: digestOf(bytes),
      bytes: bytes.length,
      spec: summary.spec,
      hasKernelArguments: summary.hasKernelArguments,
      renderedAt: Date.now(),
      // A renderer that warns knows the place in the input, which says more.
      warnings: warnings.length > 0 ? warnings : warningLines(findings),
    };
    return { render, bytes };
  }

  #enter(stage: Stage): void {
    const last = this.stages.at(-1);
    const continued = last?.name === stage.name ? this.stages.pop() : undefined;
    this.#endStage();
    this.stages.push({ ...stage, startedAt: continued?.startedAt ?? Date.now() });
  }

  #endStage(): void {
    const last = this.stages.at(-1);
    if (last) last.endedAt ??= Date.now();
  }

  #expire(): void {
    const stage = this.stages.at(-1) ?? { name: 'start', startedAt: Date.now() };
    const limit = formatDuration(this.#tools.timeoutMs);
    const spent = formatDuration(Date.now() - stage.startedAt);
    const message = `not done within ${limit} (--render-timeout), after ${spent} in stage ${stage.name}`;
    this.#overdue = new RenderError(
      stage.overdue ?? 'Timeout',
      stage.detail ? `${message}: ${stage.detail}` : message,
    );
    this.#stopper.abort(this.#overdue);
  }

  #failed(error: unknown, unsaved: Product | undefined): Outcome {
    const { code, message, permanent } =
      this.#overdue ??
      (error instanceof RenderError ? error : new RenderError('StepFailed', messageOf(error)));
    const stage = this.stages.at(-1)?.name ?? 'start';
    const failure = { key: this.#plan.key, code, stage, message };
    return { kind: 'failed', failure, permanent, unsaved };
  }
}
