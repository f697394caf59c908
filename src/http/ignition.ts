import type { OutgoingHttpHeaders } from 'node:http';
import type { FastifyInstance, FastifyReply, FastifyRequest } from 'fastify';
import { messageOf } from '../base/errors.ts';
import { type Decision, REFUSAL_REASONS, WAIT_REASONS } from '../delivery/decision.ts';
import type { PayloadResolver } from '../delivery/resolver.ts';
import { clientSpec } from '../ignition/spec.ts';
import { BodyWriter } from '../net/body-writer.ts';
import type { RequestLimiter } from '../net/request-limiter.ts';
import {
  DOCTOR_USER_AGENT,
  isIgnition,
  type NodeEvent,
  type RequestEvent,
} from '../nodes/events.ts';
import type { TokenBinding } from '../pools/pool-index.ts';
import { hostnameOf } from '../tokens/binding.ts';
import { tokenId } from '../tokens/token.ts';
import { addressOf, asksForGzip, bearerCredential, REASON_HEADER, USES_HEADER } from './headers.ts';

/** Ignition ignores `Retry-After`. With this value, `curl --retry 10` outlasts a 50 s render. */
const RETRY_AFTER_SECONDS = 5;
const MAX_USER_AGENT_LENGTH = 120;
const TEXT = 'text/plain; charset=utf-8';

export interface IgnitionRouteOptions {
  resolver: PayloadResolver;
  limiter: RequestLimiter;
  /** `retry` answers 511 to a token that does not work, so that the node keeps trying. */
  unknownToken: 'refuse' | 'retry';
  onHeld: (event: NodeEvent) => void;
  onRequest: (event: RequestEvent, decision: Decision) => void;
}

type Context = IgnitionRouteOptions & { bodyWriter: BodyWriter };

/** `file` is gzip as content, for user data that says so; `encoding` is gzip in transit. */
type Compression = 'none' | 'file' | 'encoding';

interface Answer {
  status: number;
  headers: OutgoingHttpHeaders;
  body: Buffer[] | string;
}

export function ignitionRoutes(app: FastifyInstance, options: IgnitionRouteOptions): void {
  const context = { ...options, bodyWriter: new BodyWriter() };
  const negotiated = (request: FastifyRequest): Compression =>
    asksForGzip(request.headers['accept-encoding']) ? 'encoding' : 'none';
  const compressions = {
    '/ignition': negotiated,
    '/ignition.gz': (): Compression => 'file',
    // A stray slash must not end a boot, and a token in the path gets its own error message.
    '/ignition/*': negotiated,
    '/ignition.gz/*': (): Compression => 'file',
  };
  for (const [url, compression] of Object.entries(compressions)) {
    app.route({
      method: ['GET', 'HEAD'],
      url,
      handler: (request, reply) => answer(request, reply, compression(request), context),
    });
  }
}

async function answer(
  request: FastifyRequest,
  reply: FastifyReply,
  compression: Compression,
  { resolver, limiter, bodyWriter, unknownToken, onHeld, onRequest }: Context,
): Promise<void> {
  const arrivedAt = performance.now();
  const { headers, method, socket } = request;
  const response = reply.hijack().raw;
  // The address is read first, since a closed socket has none.
  const address = addressOf(request);
  const userAgent = truncateUserAgent(headers['user-agent'] ?? '');
  const isDoctorGet = method === 'GET' && userAgent === DOCTOR_USER_AGENT;
  const credential = bearerCredential(headers.authorization);
  const permit = limiter.createPermit(address, () => socket.destroy());
  // A pipelined response emits no `close` when its connection closes, but its request does.
  for (const message of [response, request.raw]) message.once('close', permit.release);

  let decision: Decision =
    credential === undefined
      ? { outcome: 'refused', reason: hasTokenInUrl(request) ? 'token-in-url' : 'bad-header' }
      : await resolver
          .resolve({
            credential,
            client: { address, userAgent, host: headers.host },
            spec: clientSpec(headers.accept, userAgent),
            gzip: compression !== 'none',
            hold: isIgnition(userAgent),
            wantsBody: method === 'GET' && !isDoctorGet,
            reserve: permit.reserve,
            gone: () => !socket.writable,
            onHeld: (held) => onHeld(eventOf(held, address, userAgent)),
          })
          .catch((error: unknown): Decision => {
            return { outcome: 'waiting', reason: 'internal-error', detail: messageOf(error) };
          });

  // A proxy may turn the doctor's HEAD into a GET. That spends no use, so it gets no payload.
  if (isDoctorGet && decision.outcome === 'served' && isLimited(decision.binding)) {
    decision = { outcome: 'refused', binding: decision.binding, reason: 'use-withheld' };
  }

  const retry = unknownToken === 'retry' && credential !== undefined;
  const { status, headers: extra, body } = answerTo(decision, compression, userAgent, retry);
  const report = (complete: boolean): void => {
    const broken = decision.outcome === 'served' && !complete;
    const served = decision.outcome === 'served' ? decision.served : undefined;
    const event: RequestEvent = {
      ...eventOf(decision, address, userAgent),
      ...(broken && { outcome: 'refused', reason: 'download-broken' }),
      method,
      nodePool: decision.binding?.pool.nodePool,
      digest: served?.render.digest,
      revision: served?.revision,
      status,
      durationMs: Math.round(performance.now() - arrivedAt),
    };
    onRequest(event, decision);
  };
  if (socket.destroyed) {
    report(false);
    return;
  }

  let complete = false;
  response.once('close', () => report(complete));
  response.writeHead(status, {
    'cache-control': 'no-store',
    'content-length': byteLength(body),
    ...(decision.binding && {
      [USES_HEADER]: isLimited(decision.binding) ? 'limited' : 'unlimited',
    }),
    ...('reason' in decision && { [REASON_HEADER]: decision.reason }),
    ...extra,
  });
  if (decision.outcome === 'served' && method === 'GET') {
    bodyWriter.send(response, decision.chunks, {
      onSlice: permit.progress,
      onComplete: () => (complete = true),
    });
    return;
  }
  // A response also "finishes" when its write fails, and the socket is then destroyed.
  response.prependListener('finish', () => (complete = !socket.destroyed && !socket.errored));
  response.end(typeof body === 'string' ? body : undefined);
}

function byteLength(body: Answer['body']): number {
  if (typeof body === 'string') return Buffer.byteLength(body);
  return body.reduce((sum, chunk) => sum + chunk.length, 0);
}

/** Truncates by copying, since a slice would keep the whole header alive in the node record. */
function truncateUserAgent(userAgent: string): string {
  if (userAgent.length <= MAX_USER_AGENT_LENGTH) return userAgent;
  return Buffer.from(userAgent, 'latin1').toString('latin1', 0, MAX_USER_AGENT_LENGTH);
}

function isLimited(binding: TokenBinding): boolean {
  return binding.kind === 'node' && binding.token.maxUses !== undefined;
}

function eventOf(decision: Decision, address: string, userAgent: string): NodeEvent {
  const { binding, outcome } = decision;
  return {
    address,
    userAgent,
    pool: binding?.pool.name,
    tokenId: binding && tokenId(binding.digest),
    hostname: binding && hostnameOf(binding),
    outcome,
    reason: 'reason' in decision ? decision.reason : undefined,
    detail: 'detail' in decision ? decision.detail : undefined,
  };
}

function answerTo(
  decision: Decision,
  compression: Compression,
  userAgent: string,
  retryRefusal: boolean,
): Answer {
  if (decision.outcome === 'served') {
    const headers = {
      'content-type': compression === 'file' ? 'application/gzip' : 'application/json',
      ...(compression === 'encoding' && { 'content-encoding': 'gzip' }),
    };
    return { status: 200, headers, body: decision.chunks };
  }
  const waiting = decision.outcome === 'waiting';
  const line = waiting ? WAIT_REASONS[decision.reason] : REFUSAL_REASONS[decision.reason];
  if (!waiting && !retryRefusal) {
    const headers = { 'content-type': TEXT, 'www-authenticate': 'Bearer realm="pilotlight"' };
    return { status: 401, headers, body: `${line}\n` };
  }
  return {
    status: waiting ? 503 : 511,
    headers: { 'content-type': TEXT, 'retry-after': String(RETRY_AFTER_SECONDS) },
    // Ignition shows no body, and does not reuse a connection that carried one.
    body: isIgnition(userAgent) ? '' : `${line}\n`,
  };
}

/** Detects a query, a path after the route, or `user:password@`, which clients send as Basic. */
function hasTokenInUrl({ url, headers }: FastifyRequest): boolean {
  return /\?.|^\/+ignition(\.gz)?\/+[^/]/.test(url) || /^Basic /i.test(headers.authorization ?? '');
}
