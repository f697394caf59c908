import type { FastifyInstance, FastifyRequest } from 'fastify';
import type { Logger } from 'pino';
import * as z from 'zod';
import { messageOf, PilotlightError } from '../../base/errors.ts';
import { jsonEscape } from '../../base/escape.ts';
import { tryParseJson } from '../../base/json.ts';
import { auditLog } from '../../telemetry/log.ts';
import { addressOf, bearerCredential } from '../headers.ts';
import type { Authenticator } from './authenticator.ts';
import { parsePart, problemOf, sendProblem } from './problems.ts';
import { Rights, type RightsOptions } from './rights.ts';
import { API_PREFIX, type Route } from './route.ts';

const BODY_LIMIT_BYTES = 1024 * 1024;
const NO_FIELDS = z.strictObject({});

export interface ApiOptions extends RightsOptions {
  routes: Route[];
  authenticator: Authenticator;
  log: Logger;
}

/** What the audit log says of one request, filled in as it becomes known. */
interface AuditEntry {
  address: string;
  who?: string;
  pool?: string | undefined;
  machine?: string;
  tokenId?: string;
  revision?: number | undefined;
  machines?: string[] | undefined;
}

export function adminApi(app: FastifyInstance, options: ApiOptions): void {
  // Every body is read as JSON whatever its type, since `curl -d` labels JSON as a form.
  app.removeAllContentTypeParsers();
  app.addContentTypeParser('*', { parseAs: 'string' }, (_request, text, done) => done(null, text));
  app.setNotFoundHandler((_request, reply) =>
    sendProblem(reply, { status: 404, code: 'NotFound', detail: 'there is no such route' }),
  );
  const log = auditLog(options.log);
  for (const route of options.routes) addRoute(app, route, { ...options, log });
}

function addRoute(app: FastifyInstance, route: Route, options: ApiOptions): void {
  const { authenticator, log, store } = options;
  const entries = new WeakMap<FastifyRequest, AuditEntry>();
  const admitted = new WeakMap<FastifyRequest, Rights>();
  const usedManageAccess = new WeakSet<FastifyRequest>();
  // The audit log names only pools that exist, since a path can hold anything.
  const knownPool = ({ params }: FastifyRequest): string | undefined => {
    const { pool } = params as { pool?: string };
    return pool !== undefined && store.index.pool(pool) ? pool : undefined;
  };
  const audit = (request: FastifyRequest, status: number, result: string): void => {
    const denied = status === 401 || status === 403;
    // A 429 is not logged: the failed logins before it were, and a flood may follow.
    const onlyRead = route.access === 'read' && !usedManageAccess.has(request);
    if (status === 429 || (onlyRead && !denied)) return;
    const entry = entries.get(request);
    // The call may have deleted its pool, or been the first on this replica to see it.
    const pool = entry?.pool ?? knownPool(request);
    log.info({ action: route.action, ...entry, pool, status, result }, 'audit');
  };

  app.route<{ Params: { pool?: string; id?: string; name?: string }; Body: string | undefined }>({
    method: route.method,
    url: API_PREFIX + route.path,
    bodyLimit: BODY_LIMIT_BYTES,

    // This runs before the body is read, so that only an admin can make the server buffer one.
    async onRequest(request, reply) {
      reply.header('cache-control', 'no-store');
      const address = addressOf(request);
      const entry: AuditEntry = { address, pool: knownPool(request) };
      entries.set(request, entry);
      const credential = bearerCredential(request.headers.authorization);
      const caller = await authenticator.identify(address, credential);
      entry.who = caller.name;
      const rights = new Rights(caller, route, request, options);
      await rights.admit();
      admitted.set(request, rights);
    },

    async handler(request, reply) {
      const rights = admitted.get(request);
      if (!rights) throw new Error('the request was not admitted');
      const warnings: string[] = [];
      const entry = entries.get(request);
      const note = (fields: Partial<AuditEntry>): void =>
        void Object.assign(entry ?? {}, fields, { pool: fields.pool ?? entry?.pool });
      const answer = await route.handle({
        pool: request.params.pool ?? '',
        id: request.params.id ?? '',
        name: request.params.name ?? '',
        query: parsePart(route.query ?? NO_FIELDS, 'query', { ...(request.query as object) }),
        body: parsePart(route.body ?? NO_FIELDS, 'body', parseJson(request.body)),
        visible: () => rights.visible(),
        async useManageAccess() {
          if (await rights.may('manage')) usedManageAccess.add(request);
          return usedManageAccess.has(request);
        },
        noteToken: (tokenId, pool) => note({ tokenId, pool }),
        noteMachine: ({ name, pool }) => note({ machine: name, pool }),
        noteRevision: (revision, machines) => note({ revision, machines }),
        warn: (line) => warnings.push(asHeaderValue(line)),
      });
      audit(request, route.status, 'done');
      if (warnings.length > 0) reply.header('pilotlight-warning', warnings);
      return reply.code(route.status).send(answer);
    },

    errorHandler(error, request, reply) {
      const problem = problemOf(error, Number(request.headers['content-length']));
      if (problem.code === 'Internal') {
        log.error({ action: route.action, cause: messageOf(error) }, 'admin request failed');
      }
      audit(request, problem.status, problem.code);
      sendProblem(reply, problem);
    },
  });
}

function parseJson(text: string | undefined): unknown {
  const body = text?.trim() ? tryParseJson(text) : {};
  if (body === undefined) throw new PilotlightError('BadRequest', 'body: not valid JSON');
  return body;
}

/** Escapes anything but printable ASCII as JSON would, and truncates. */
function asHeaderValue(line: string): string {
  return line.replace(/[^ -~]/g, jsonEscape).slice(0, 400);
}
