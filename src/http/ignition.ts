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
import { tokenId } from '../tokens/token.ts';
import { addressOf, asksForGzip, bearerCredential, REASON_HEADER, USES_HEADER } from './headers.ts';

/** Ignition ignores it and waits as long. `curl --retry 10` then outlasts a render of 50 s. */
const RETRY_AFTER_SECONDS = 5;
const USER_AGENT_KEPT = 120;
const TEXT = 'text/plain; charset=utf-8';

export interface IgnitionRouteOptions {
  resolver: PayloadResolver;
  limiter: RequestLimiter;
  /** `retry` answers 511 to a token that does not work, so that the node keeps trying. */
  unknownToken: 'refuse' | 'retry';
  onHeld: (event: NodeEvent) => void;
  onRequest: (event: RequestEvent) => void;
}

type Parts = IgnitionRouteOptions & { downloads: BodyWriter };

/** `file` is gzip as content, for user data that says so; `encoding` is gzip in transit. */
type Packing = 'none' | 'file' | 'encoding';

interface Answer {
  status: number;
  headers: OutgoingHttpHeaders;
  body: Buffer | string;
}

export function ignitionRoutes(app: FastifyInstance, options: IgnitionRouteOptions): void {
  const parts = { ...options, downloads: new BodyWriter() };
  const plain = (request: FastifyRequest): Packing =>
    asksForGzip(request.headers['accept-encoding']) ? 'encoding' : 'none';
  const packings = {
    '/ignition': plain,
    '/ignition.gz': (): Packing => 'file',
    // A stray slash must not end a boot, and a token put in the path deserves its explanation.
    '/ignition/*': plain,
  };
  for (const [url, packing] of Object.entries(packings)) {
    app.route({
      method: ['GET', 'HEAD'],
      url,
      handler: (request, reply) => answer(request, reply, packing(request), parts),
    });
  }
}

async function answer(
  request: FastifyRequest,
  reply: FastifyReply,
  packing: Packing,
  { resolver, limiter, downloads, unknownToken, onHeld, onRequest }: Parts,
): Promise<void> {
  const arrivedAt = performance.now();
  const { headers, method, socket } = request;
  const response = reply.hijack().raw;
  // Read now: a closed socket has forgotten its peer.
  const address = addressOf(request);
  const userAgent = shortened(headers['user-agent'] ?? '');
  const doctorsGet = method === 'GET' && userAgent === DOCTOR_USER_AGENT;
  const credential = bearerCredential(headers.authorization);
  const seat = limiter.offer(address, () => socket.destroy());
  // A response that is queued behind another never hears that its connection closed.
  for (const message of [response, request.raw]) message.once('close', seat.leave);

  let decision: Decision =
    credential === undefined
      ? { outcome: 'refused', reason: hasTokenInUrl(request) ? 'token-in-url' : 'bad-header' }
      : await resolver
          .resolve({
            credential,
            spec: clientSpec(headers.accept, userAgent),
            gzip: packing !== 'none',
            hold: isIgnition(userAgent),
            wantsBody: method === 'GET' && !doctorsGet,
            reserve: seat.take,
            gone: () => socket.destroyed,
            onHeld: (held) => onHeld(eventOf(held, address, userAgent)),
          })
          .catch((error: unknown): Decision => {
            return { outcome: 'waiting', reason: 'internal-error', detail: messageOf(error) };
          });

  // A caching proxy may turn a doctor's HEAD into a GET. No use was spent, so no payload may go.
  if (doctorsGet && decision.outcome === 'served' && isLimited(decision.binding)) {
    decision = { outcome: 'refused', binding: decision.binding, reason: 'use-withheld' };
  }

  const retry = unknownToken === 'retry' && credential !== undefined;
  const { status, headers: extra, body } = answerTo(decision, packing, userAgent, retry);
  const report = (whole: boolean): void => {
    const broken = decision.outcome === 'served' && !whole;
    onRequest({
      ...eventOf(decision, address, userAgent),
      ...(broken && { outcome: 'refused', reason: 'download-broken' }),
      method,
      nodePool: decision.binding?.pool.nodePool,
      status,
      durationMs: Math.round(performance.now() - arrivedAt),
    });
  };
  if (socket.destroyed) {
    report(false);
    return;
  }

  let whole = false;
  response.once('close', () => report(whole));
  response.writeHead(status, {
    'cache-control': 'no-store',
    'content-length': Buffer.byteLength(body),
    ...(decision.binding && {
      [USES_HEADER]: isLimited(decision.binding) ? 'limited' : 'unlimited',
    }),
    ...('reason' in decision && { [REASON_HEADER]: decision.reason }),
    ...extra,
  });
  if (decision.outcome === 'served' && method === 'GET') {
    downloads.send(response, decision.bytes, {
      onSlice: seat.progress,
      onWhole: () => (whole = true),
    });
    return;
  }
  // A response also "finishes" when its write fails, and the socket is then destroyed.
  response.prependListener('finish', () => (whole = !socket.destroyed && !socket.errored));
  response.end(body);
}

/** Copies, since a slice would keep the whole header alive in the node record. */
function shortened(userAgent: string): string {
  if (userAgent.length <= USER_AGENT_KEPT) return userAgent;
  return Buffer.from(userAgent, 'latin1').toString('latin1', 0, USER_AGENT_KEPT);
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
    outcome,
    reason: 'reason' in decision ? decision.reason : undefined,
    detail: 'detail' in decision ? decision.detail : undefined,
  };
}

function answerTo(
  decision: Decision,
  packing: Packing,
  userAgent: string,
  retryRefusal: boolean,
): Answer {
  if (decision.outcome === 'served') {
    const headers = {
      'content-type': packing === 'file' ? 'application/gzip' : 'application/json',
      ...(packing === 'encoding' && { 'content-encoding': 'gzip' }),
    };
    return { status: 200, headers, body: decision.bytes };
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
    // Ignition shows no body, and drops a connection that brought one.
    body: isIgnition(userAgent) ? '' : `${line}\n`,
  };
}

/** A query, a path after the route, or `user:password@`, which clients send as Basic. */
function hasTokenInUrl({ url, headers }: FastifyRequest): boolean {
  return /\?.|^\/ignition\/./.test(url) || /^Basic /i.test(headers.authorization ?? '');
}
