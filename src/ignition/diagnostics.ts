import { compareText } from '../base/compare.ts';
import type { Finding } from './finding.ts';
import { MAX_EXPANDED_BYTES, MAX_VALUES } from './limits.ts';
import type { Spec } from './spec.ts';
import type { SourceLocation } from './syntax/source-location.ts';

const MAX_LISTED = 200;

/** What is left of the size limits. A payload's inputs share it, so more files get no more. */
export interface Budget {
  values: number;
  expandedBytes: number;
}

type AddFinding = (location: SourceLocation | undefined, code: string, message: string) => void;

/** Receives the problems that validation finds. */
export type Report = Record<'error' | 'warn', AddFinding>;

/** The spec of the config that is being read, and where its findings go. */
export type Scope = Report & { spec: Spec };

/** Collects the findings about one payload's inputs, and holds their budget. */
export class Diagnostics implements Report {
  readonly budget: Budget = { values: MAX_VALUES, expandedBytes: MAX_EXPANDED_BYTES };
  readonly #listed: Finding[] = [];
  readonly #counts = { error: 0, warning: 0 };
  readonly #seen = new Set<string>();
  readonly error = this.#adder('error');
  readonly warn = this.#adder('warning');

  get failed(): boolean {
    return this.#counts.error > 0;
  }

  get errors(): number {
    return this.#counts.error;
  }

  get isOverBudget(): boolean {
    return this.budget.values < 0 || this.budget.expandedBytes < 0;
  }

  /** Reports a budget that is overspent, unless an error has said so or makes it moot. */
  requireBudget(): void {
    if (this.isOverBudget && !this.failed) {
      this.error(undefined, 'too-large', 'the configs are over the size limits together');
    }
  }

  /** Takes over a finding from an earlier step. */
  add(finding: Finding): void {
    if (this.#counts[finding.severity]++ < MAX_LISTED) this.#listed.push(finding);
  }

  /** Lists errors before warnings, each sorted by file and line. */
  findings(): Finding[] {
    return (['error', 'warning'] as const).flatMap((severity) => {
      const listed = this.#listed
        .filter((finding) => finding.severity === severity)
        .sort(byPosition);
      const more = this.#counts[severity] - listed.length;
      if (more === 0) return listed;
      return [...listed, { severity, code: 'more-findings', message: `${more} more not listed` }];
    });
  }

  #adder(severity: Finding['severity']): AddFinding {
    return (location, code, message) => {
      if (this.#counts[severity] < MAX_LISTED) {
        const position = location?.locate();
        const where = JSON.stringify(position);
        // A value of the wrong type is left out, and must not be reported again as missing.
        if (this.#seen.has(where) || this.#seen.has(where + message)) return;
        this.#seen.add(code === 'wrong-type' ? where : where + message);
        this.#listed.push({ severity, code, message, ...position });
      }
      this.#counts[severity]++;
    };
  }
}

/** Forwards errors with `remark` appended. Drops warnings, which were reported for the inputs. */
export function errorsOnly(report: Report, remark: string): Report {
  return {
    error: (location, code, message) => report.error(location, code, `${message} (${remark})`),
    warn: () => undefined,
  };
}

function byPosition(a: Finding, b: Finding): number {
  return (
    compareText(a.file ?? '', b.file ?? '') ||
    (a.line ?? 0) - (b.line ?? 0) ||
    (a.column ?? 0) - (b.column ?? 0)
  );
}
