import { digestOf } from '../base/digest.ts';
import type { FailureTag } from '../pools/failure-tag.ts';
import type { FailureCode } from '../pools/pool.ts';
import type { Source } from '../pools/source.ts';

/** What a render is doing now. */
export interface Stage {
  /** The name becomes a metric label, so a renderer uses a few fixed ones. */
  name: string;
  /** What the stage is waiting for, if that is known. A timeout reports it. */
  detail?: string;
  /** The code to fail with, in place of `Timeout`, should the deadline pass in this stage. */
  overdue?: FailureCode;
}

export interface Rendered {
  /** The bytes are not validated yet: `RenderAttempt` does that for every renderer. */
  bytes: Buffer;
  warnings: string[];
}

export interface RenderOptions {
  /** A user asked for this render, so nothing that the renderer has cached may stand in for it. */
  requested?: boolean;
  /** The pool that the render's work on other threads counts against. */
  pool?: string | undefined;
}

/** One distinct input, ready to render. */
export interface Plan {
  /** Equal keys promise equal output. Make it with `renderKey`. */
  key: string;
  /**
   * `local` renders never queue behind the others. `costly` ones also retry more slowly while no
   * node is waiting.
   */
  cost: 'local' | 'remote' | 'costly';
  /** Render again this long after the last success, because the input can change unseen. */
  refreshMs?: number;
  /**
   * Yields each stage as it begins, and throws `RenderError`. When `signal` aborts it cleans up
   * and throws soon; it keeps its place under the concurrency cap until then.
   */
  render(signal: AbortSignal, options?: RenderOptions): AsyncGenerator<Stage, Rendered>;
}

export interface Renderer<S extends Source> {
  /** Must be quick and do no I/O. Throws `RenderError` if an input is absent or out of date. */
  plan(source: S): Plan;
  /** Calls `listener` when an input outside the source changes, and so plans may have changed. */
  subscribe?(listener: () => void, signal: AbortSignal): void;
  /** Runs for each term as leader, to clear up what renders left behind. Never rejects. */
  runAsLeader?(term: AbortSignal): Promise<void>;
}

interface RenderErrorOptions extends ErrorOptions {
  /** Only a new input can cure the failure, so it is not retried for a long while. */
  permanent?: boolean;
  /** Equal fingerprints mean the same cause, which is stored once. The default is the message. */
  fingerprint?: string;
  /** The tag has an effect only on an error that `plan` throws. */
  tag?: FailureTag | undefined;
}

/** The message goes to logs and pool status: it must be one line and hold no secret. */
export class RenderError extends Error {
  override readonly name = 'RenderError';
  readonly code: FailureCode;
  readonly permanent: boolean;
  readonly fingerprint: string;
  readonly tag: FailureTag | undefined;

  constructor(code: FailureCode, message: string, options: RenderErrorOptions = {}) {
    super(message, options);
    this.code = code;
    this.permanent = options.permanent ?? false;
    this.tag = options.tag;
    this.fingerprint = options.fingerprint ?? message;
  }
}

/** Makes a fingerprint of another program's text, whose durations, ports and counts may vary. */
export function withoutNumbers(text: string): string {
  return text.replace(/(\d+(ms|[dhms])?)+/g, '#');
}

/**
 * Returns the digest of a render's inputs. Begin with the renderer's name and a version number, and
 * raise that number whenever equal inputs would give other bytes than before.
 */
export function renderKey(...inputs: (string | Uint8Array)[]): string {
  return digestOf(inputs.map(digestOf).join(''));
}
