import { compareText } from '../base/compare.ts';
import type { Finding } from './finding.ts';
import { MAX_EXPANDED_BYTES, MAX_VALUES } from './limits.ts';
import type { SourceLocation } from './syntax/source-location.ts';

const MAX_LISTED = 200;

/** What the inputs of one payload may still use. It is shared, so many files cannot multiply it. */
export interface Allowance {
  values: number;
  expandedBytes: number;
}

/** Where a rule says what is wrong. */
export interface Report {
  error(place: SourceLocation | undefined, code: string, message: string): void;
  warn(place: SourceLocation | undefined, code: string, message: string): void;
}

/** One pass over the inputs of a payload: what it has found, and what it may still spend. */
export class Diagnostics implements Report {
  readonly allowance: Allowance = { values: MAX_VALUES, expandedBytes: MAX_EXPANDED_BYTES };
  readonly #listed: Finding[] = [];
  readonly #counts = { error: 0, warning: 0 };
  readonly #settled = new Set<string>();

  get failed(): boolean {
    return this.#counts.error > 0;
  }

  error(place: SourceLocation | undefined, code: string, message: string): void {
    this.#add('error', place, code, message);
  }

  warn(place: SourceLocation | undefined, code: string, message: string): void {
    this.#add('warning', place, code, message);
  }

  /** Errors first, each severity in the order of the files and their lines. */
  findings(): Finding[] {
    return (['error', 'warning'] as const).flatMap((severity) => {
      const listed = this.#listed.filter((finding) => finding.severity === severity).sort(byPlace);
      const more = this.#counts[severity] - listed.length;
      if (more === 0) return listed;
      return [...listed, { severity, code: 'more-findings', message: `${more} more not listed` }];
    });
  }

  #add(
    severity: Finding['severity'],
    place: SourceLocation | undefined,
    code: string,
    message: string,
  ) {
    if (this.#counts[severity] < MAX_LISTED) {
      const location = place?.locate();
      const where = JSON.stringify(location);
      // A value of the wrong type is left out, and must not be reported again as missing.
      if (this.#settled.has(where) || this.#settled.has(where + message)) return;
      this.#settled.add(code === 'wrong-type' ? where : where + message);
      this.#listed.push({ severity, code, message, ...location });
    }
    this.#counts[severity]++;
  }
}

/** Passes errors on with `remark` added, and drops warnings, which the inputs have drawn already. */
export function errorsOnly(report: Report, remark: string): Report {
  return {
    error: (place, code, message) => report.error(place, code, `${message} (${remark})`),
    warn: () => undefined,
  };
}

function byPlace(a: Finding, b: Finding): number {
  return (
    compareText(a.file ?? '', b.file ?? '') ||
    (a.line ?? 0) - (b.line ?? 0) ||
    (a.column ?? 0) - (b.column ?? 0)
  );
}
