import { STATUS_CODES } from 'node:http';
import type { FastifyReply } from 'fastify';
import type { z } from 'zod';
import { type ErrorCode, PilotlightError } from '../../base/errors.ts';
import { overLimit } from '../../base/size.ts';

const STATUS: Record<ErrorCode, number> = {
  BadSetting: 500,
  BadRequest: 400,
  Unauthorized: 401,
  Forbidden: 403,
  NotFound: 404,
  Conflict: 409,
  RateLimited: 429,
  Unavailable: 503,
  PayloadLost: 503,
};

export interface Problem {
  status: number;
  code: string;
  detail: string;
}

/** Translates an error for the caller. An unexpected error's message is withheld. */
export function problemOf(error: unknown, bodyBytes = 0): Problem {
  if (error instanceof PilotlightError) {
    return { status: STATUS[error.code], code: error.code, detail: error.message };
  }
  const { statusCode: status = 500 } = error as { statusCode?: number };
  if (status === 413) {
    // A chunked body announces no length.
    const size = bodyBytes ? overLimit(bodyBytes, 2 ** 20) : 'over the limit of 1 MiB';
    return { status, code: 'BadRequest', detail: `the body is ${size}` };
  }
  // Fastify's own messages repeat what was sent.
  if (status < 500) return { status, code: 'BadRequest', detail: 'the request is malformed' };
  return { status, code: 'Internal', detail: "an internal error; the server's log says more" };
}

export function sendProblem(reply: FastifyReply, problem: Problem): FastifyReply {
  const { status } = problem;
  if (status === 401) reply.header('www-authenticate', 'Bearer realm="pilotlight-admin"');
  if (status === 429) reply.header('retry-after', 60);
  if (status === 503) reply.header('retry-after', 5);
  const body = { type: 'about:blank', title: STATUS_CODES[status], ...problem };
  return reply.code(status).type('application/problem+json').send(JSON.stringify(body));
}

/** Parses one part of a request. The error names every field at fault, and quotes no value. */
export function parsePart<T>(schema: z.ZodType<T>, part: 'body' | 'query', input: unknown): T {
  const result = schema.safeParse(input);
  if (result.success) return result.data;
  const faults = result.error.issues.map(
    ({ path, message }) => `${path.length > 0 ? path.join('.') : part}: ${message}`,
  );
  throw new PilotlightError('BadRequest', faults.join('; '));
}
