import type { checkPayload } from './check.ts';
import type { composePayload } from './compose.ts';
import { type Finding, formatFinding } from './finding.ts';
import type { lowerPayload } from './lower.ts';
import type { overlayPayload } from './overlay.ts';

/** The same functions, each answering with a promise. A signal after the arguments ends the work. */
export type Deferred<T> = {
  [Name in keyof T]: T[Name] extends (...args: infer Args) => infer Result
    ? (...args: Args | [...Required<Args>, AbortSignal]) => Promise<Awaited<Result>>
    : never;
};

/** The heavy work on configs. The server runs it on another thread, so that it stalls no request. */
export type ConfigEngine = Deferred<{
  composePayload: typeof composePayload;
  checkPayload: typeof checkPayload;
  lowerPayload: typeof lowerPayload;
  overlayPayload: typeof overlayPayload;
}>;

const ERRORS_SHOWN = 5;
const WARNINGS_SHOWN = 20;

/** The errors among `findings` as one line. */
export function errorLine(findings: Finding[]): string {
  return firstOf(findings, 'error', ERRORS_SHOWN).join('; ');
}

export function warningLines(findings: Finding[]): string[] {
  return firstOf(findings, 'warning', WARNINGS_SHOWN);
}

function firstOf(findings: Finding[], severity: Finding['severity'], count: number): string[] {
  const all = findings.filter((finding) => finding.severity === severity);
  const lines = all.slice(0, count).map((finding) => formatFinding(finding));
  return all.length > count ? [...lines, `and ${all.length - count} more`] : lines;
}

/** A Buffer over the same memory. Bytes come back from another thread as a plain array. */
export function asBuffer(bytes: Uint8Array): Buffer {
  return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength);
}
