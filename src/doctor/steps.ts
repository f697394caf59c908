export type Step = 'parse' | 'DNS' | 'TCP' | 'TLS' | 'token' | 'payload' | 'spec';

/** A step that did not break. Its text holds no secret, and of a URL only the host and port. */
export interface Passed {
  step: Step;
  /** `warn` works from here but may not for a node. `skip` could not be checked. */
  result: 'ok' | 'warn' | 'skip';
  text: string;
}

/** Where a node would stop. The message is the cause, under the same rule as `Passed`. */
export class StepFailure extends Error {
  override readonly name = 'StepFailure';
  readonly step: Step;
  readonly fix: string;

  constructor(step: Step, cause: string, fix: string) {
    super(cause);
    this.step = step;
    this.fix = fix;
  }
}

export function ok(step: Step, text: string): Passed {
  return { step, result: 'ok', text };
}

/** What names an error without quoting anything that was sent or received. */
export function codeOf(error: unknown): string {
  const { code, name } = error as NodeJS.ErrnoException;
  return name === 'AbortError' || name === 'TimeoutError' ? 'ETIMEDOUT' : (code ?? name);
}
