import type { Logger } from 'pino';
import { messageOf } from '../../../base/errors.ts';
import { pause } from '../../../base/wait.ts';
import type { Resource } from '../../../kube/client.ts';
import { hasStatus } from '../../../kube/errors.ts';
import { Informer } from '../../../kube/informer.ts';
import { RenderError } from '../../../render/renderer.ts';
import { exitError } from '../failures/exit-error.ts';
import { findCause } from '../failures/log-cause.ts';
import { diagnose, type Diagnosis } from '../failures/pod-status.ts';
import type { Files } from '../inputs/manifests.ts';
import type { Pod } from '../spec/pod-spec.ts';

const LOG_LIMITS = { limitBytes: 8 * 2 ** 20, timeoutMs: 15_000 };
/** A Go program that dies may print every stack after the line that says why. */
const LOG_TAIL_LINES = 2000;
const LOG_RETRY_MS = 250;

/** Watches one pod until it has failed or finished. Later changes do not alter that diagnosis. */
export class WatchedPod {
  readonly #api: Resource<Pod>;
  readonly #log: Logger;
  readonly #settled = new AbortController();
  pod: Pod;
  diagnosis: Diagnosis;

  constructor(api: Resource<Pod>, pod: Pod, log: Logger) {
    this.#api = api;
    this.#log = log;
    this.pod = pod;
    this.diagnosis = diagnose(pod);
  }

  /** Aborts when the pod has failed or finished, or is no longer watched. */
  get settled(): AbortSignal {
    return this.#settled.signal;
  }

  /** The watch begins with a live list, so a pod that is not in it is really gone. */
  async watch(signal: AbortSignal): Promise<void> {
    const { name, uid } = this.pod.metadata;
    signal.throwIfAborted();
    signal.addEventListener('abort', () => this.stop(), { signal: this.settled });
    const informer = new Informer(this.#api, {
      fieldSelector: `metadata.name=${name}`,
      keep: ({ metadata }) => metadata.uid === uid,
      onChange: (_, pod) => this.#update(pod),
      log: this.#log,
    });
    await informer.start(this.settled);
    if (!informer.version(name)) this.#update(undefined);
  }

  stop(): void {
    this.#settled.abort();
  }

  /** Resolves to the whole log of a step. */
  output(step: string, signal: AbortSignal): Promise<string> {
    return this.#api.log(this.pod.metadata.name, { ...LOG_LIMITS, container: step, signal });
  }

  /** The line of a step's log that says what went wrong, without any piece of `inputs`. */
  async cause(step: string, inputs: Files, signal: AbortSignal): Promise<string> {
    try {
      return findCause(await this.#tail(step, signal), inputs);
    } catch (error) {
      this.#log.warn({ step, cause: messageOf(error) }, 'cannot read the log of a failed step');
      return '';
    }
  }

  /** Explains why the pod failed. Call it only after `settled` has aborted. */
  async failure(inputs: Files, signal: AbortSignal): Promise<RenderError> {
    signal.throwIfAborted();
    const diagnosis = this.diagnosis;
    if (diagnosis.kind === 'failed') return diagnosis.error;
    if (diagnosis.kind === 'working') return new RenderError('PodLost', 'the pod was given up');
    const { step, exitCode } = diagnosis;
    return exitError(step, exitCode, await this.cause(step, inputs, signal));
  }

  /** A server can answer before its kubelet has seen it start. Until then, its log is a 400. */
  async #tail(step: string, signal: AbortSignal): Promise<string> {
    const options = { ...LOG_LIMITS, container: step, tailLines: LOG_TAIL_LINES, signal };
    const deadline = performance.now() + LOG_LIMITS.timeoutMs;
    for (;;) {
      try {
        return await this.#api.log(this.pod.metadata.name, options);
      } catch (error) {
        if (!hasStatus(error, 400) || performance.now() > deadline) throw error;
      }
      await pause(LOG_RETRY_MS, signal);
    }
  }

  #update(pod: Pod | undefined): void {
    if (this.settled.aborted) return;
    this.pod = pod ?? this.pod;
    this.diagnosis = diagnose(pod);
    if (this.diagnosis.kind !== 'working') this.stop();
  }
}
