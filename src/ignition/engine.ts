import type { checkPayload } from './check.ts';
import type { composePayload } from './compose.ts';
import { type Finding, formatFinding } from './finding.ts';
import type { lowerPayload } from './lower.ts';
import type { checkNodes } from './overlay/check-nodes.ts';
import type { overlayPayload } from './overlay/merge.ts';
import type { indexPayload } from './overlay/payload-index.ts';

/** Says which pool a deferred call works for, so that it waits among those of that namespace. */
export class TaskContext {
  readonly pool: string | undefined;
  /** Cancels the call. */
  readonly signal: AbortSignal | undefined;

  constructor(pool: string | undefined, signal?: AbortSignal) {
    this.pool = pool;
    this.signal = signal;
  }
}

/** Makes each function of `T` asynchronous. It takes a `TaskContext` as an extra argument. */
export type Deferred<T> = {
  [Name in keyof T]: T[Name] extends (...args: infer Args) => infer Result
    ? (...args: Args | [...Required<Args>, TaskContext]) => Promise<Awaited<Result>>
    : never;
};

/** The CPU-heavy work on configs. The server runs it on other threads, so no request stalls. */
export type ConfigEngine = Deferred<{
  composePayload: typeof composePayload;
  checkPayload: typeof checkPayload;
  lowerPayload: typeof lowerPayload;
  overlayPayload: typeof overlayPayload;
  indexPayload: typeof indexPayload;
  checkNodes: typeof checkNodes;
}>;

const ERRORS_SHOWN = 5;
const WARNINGS_SHOWN = 20;

/** Formats the first few errors as one line. */
export function errorLine(findings: Finding[]): string {
  return errorLines(findings).join('; ');
}

export function errorLines(findings: Finding[]): string[] {
  return formatFirst(findings, 'error', ERRORS_SHOWN);
}

export function warningLines(findings: Finding[]): string[] {
  return formatFirst(findings, 'warning', WARNINGS_SHOWN);
}

function formatFirst(findings: Finding[], severity: Finding['severity'], count: number): string[] {
  const all = findings.filter((finding) => finding.severity === severity);
  const lines = all.slice(0, count).map((finding) => formatFinding(finding));
  return all.length > count ? [...lines, `and ${all.length - count} more`] : lines;
}
