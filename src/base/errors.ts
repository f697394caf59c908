/** The codes of expected failures. The API maps them to statuses, and the CLI to exit codes. */
export type ErrorCode =
  | 'BadSetting'
  | 'BadRequest'
  | 'Unauthorized'
  | 'Forbidden'
  | 'NotFound'
  | 'Conflict'
  | 'RateLimited'
  /** The store, or another server, cannot do this now. Waiting may cure it. */
  | 'Unavailable'
  /** A stored payload is gone or does not match its digest. Only a new render cures it. */
  | 'PayloadLost';

/** An expected failure. Its message is one line for a person, and holds no secret. */
export class PilotlightError extends Error {
  override readonly name = 'PilotlightError';
  readonly code: ErrorCode;

  constructor(code: ErrorCode, message: string, options?: ErrorOptions) {
    super(message, options);
    this.code = code;
  }
}

export function hasCode(error: unknown, code: ErrorCode): error is PilotlightError {
  return error instanceof PilotlightError && error.code === code;
}

/** A `catch` handler for work on an object that may have been deleted meanwhile. */
export function ignoreNotFound(error: unknown): void {
  if (!hasCode(error, 'NotFound')) throw error;
}

/** A `catch` handler for a payload or blob that is gone. Nothing is served from such a one. */
export function ignoreLost(error: unknown): undefined {
  if (!hasCode(error, 'PayloadLost')) throw error;
  return undefined;
}

export function messageOf(error: unknown): string {
  // A refused connection to a name with several addresses is an AggregateError with no message.
  if (error instanceof AggregateError && !error.message) return messageOf(error.errors[0]);
  return error instanceof Error ? error.message : String(error);
}
