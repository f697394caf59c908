export type Step = 'parse' | 'DNS' | 'TCP' | 'TLS' | 'token' | 'payload' | 'spec';

/** A step that did not fail. Its text holds no secret, and no more of a URL than its origin. */
export interface StepResult {
  step: Step;
  /** `warn`: the step works here, but may fail on a node. `skip`: it could not be checked. */
  result: 'ok' | 'warn' | 'skip';
  text: string;
}

/** The step at which a node would stop. The message follows the rule for `StepResult.text`. */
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

export function ok(step: Step, text: string): StepResult {
  return { step, result: 'ok', text };
}

/** Returns an error's code or name. Its message might quote what was sent or received. */
export function codeOf(error: unknown): string {
  const { code, name } = error as NodeJS.ErrnoException;
  return name === 'AbortError' || name === 'TimeoutError' ? 'ETIMEDOUT' : (code ?? name);
}
