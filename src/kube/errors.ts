import * as z from 'zod';
import { PilotlightError } from '../base/errors.ts';

const MAX_DETAIL_LENGTH = 1000;
/** With other statuses, 400 and 422 above all, the server's message may repeat what was sent. */
const QUOTABLE_STATUSES = [401, 403, 404, 409, 410, 429, 503, 504];

interface ApiFailure {
  status?: number;
  reason: string;
  detail?: string;
  retryAfterMs?: number;
}

/** A failed call to the API server. It holds neither credentials nor the data of an object. */
export class ApiError extends PilotlightError {
  /** The HTTP status. It is undefined without a usable response, and a write may have happened. */
  readonly status: number | undefined;
  /** One word, from the server (`AlreadyExists`, `Conflict`) or ours (`Timeout`, `Unreachable`). */
  readonly reason: string;
  /** The explanation alone, such as that of a quota or an admission rule. May be empty. */
  readonly detail: string;
  /** How long the server asked to be left alone. */
  readonly retryAfterMs: number | undefined;

  /** `action` is a verb and its object: `get secrets/worker`. */
  constructor(action: string, { status, reason, detail = '', retryAfterMs }: ApiFailure) {
    const line = detail.replace(/\s+/g, ' ').trim().slice(0, MAX_DETAIL_LENGTH);
    const outcome = status === undefined ? reason : `${status} ${reason}`;
    super('Unavailable', `Kubernetes API: cannot ${action}: ${outcome}${line && `: ${line}`}`);
    this.status = status;
    this.reason = reason;
    this.detail = line;
    this.retryAfterMs = retryAfterMs;
  }
}

export function hasStatus(error: unknown, ...statuses: number[]): error is ApiError {
  return error instanceof ApiError && statuses.some((status) => status === error.status);
}

/** Makes a `.catch` handler that turns these statuses into undefined and rethrows the rest. */
export function ignoreStatus(...statuses: number[]): (error: unknown) => undefined {
  return (error) => {
    if (!hasStatus(error, ...statuses)) throw error;
    return undefined;
  };
}

const statusSchema = z.object({
  code: z.number().optional(),
  reason: z.string().regex(/^\w+$/).optional(),
  message: z.string().optional(),
  details: z
    .object({
      causes: z.array(z.object({ field: z.string(), reason: z.string() })).catch([]),
      retryAfterSeconds: z.number().optional(),
    })
    .optional()
    .catch(undefined),
});

/** Reads the `Status` of an error response or watch event. A proxy may send anything else. */
export function errorFromStatus(
  { action, quotable = false }: { action: string; quotable?: boolean },
  body: unknown,
  httpStatus?: number,
  headerWaitMs?: number,
): ApiError {
  const { code, reason = 'Refused', message, details } = statusSchema.safeParse(body).data ?? {};
  const status = httpStatus ?? code ?? 500;
  const detail =
    quotable || QUOTABLE_STATUSES.includes(status)
      ? message
      : details?.causes.map((cause) => `${cause.field}: ${cause.reason}`).join(', ');
  const retryAfterMs =
    headerWaitMs ?? (details?.retryAfterSeconds && details.retryAfterSeconds * 1000);
  return new ApiError(action, {
    status,
    reason,
    detail: detail === reason ? '' : detail,
    retryAfterMs,
  });
}
