import type { OutgoingHttpHeaders } from 'node:http';
import type { FastifyInstance, FastifyReply, FastifyRequest } from 'fastify';
import { clientSpec } from '../ignition/spec.ts';
import type { Gate } from '../payloads/gate.ts';
import { REFUSAL_REASONS, type Verdict, WAIT_REASONS } from '../payloads/verdict.ts';
import type { Claim } from '../pools/catalog.ts';
import { messageOf } from '../pools/errors.ts';
import { tokenId } from '../pools/token.ts';
import { DOCTOR, isIgnition, type Sighting, type Visit } from '../telemetry/visit.ts';
import { Downloads } from './downloads.ts';
import { addressOf, asksForGzip, bearerCredential, REASON_HEADER, USES_HEADER } from './headers.ts';
import type { Seats } from './seats.ts';

/** Ignition ignores it and waits as long. `curl --retry 10` then outlasts a render of 50 s. */
const RETRY_AFTER_SECONDS = 5;
const USER_AGENT_KEPT = 120;
const TEXT = 'text/plain; charset=utf-8';

export interface IgnitionRouteOptions {
  gate: Gate;
  seats: Seats;
  /** `retry` answers 511 to a token that does not work, so that the node keeps trying. */
  unknownToken: 'refuse' | 'retry';
  onHeld: (sighting: Sighting) => void;
  onVisit: (visit: Visit) => void;
}

type Parts = IgnitionRouteOptions & { downloads: Downloads };

/** `file` is gzip as content, for user data that says so; `encoding` is gzip in transit. */
type Packing = 'none' | 'file' | 'encoding';

interface Answer {
  status: number;
  headers: OutgoingHttpHeaders;
  body: Buffer | string;
}

export function ignitionRoutes(app: FastifyInstance, options: IgnitionRouteOptions): void {
  const parts = { ...options, downloads: new Downloads() };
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
  { gate, seats, downloads, unknownToken, onHeld, onVisit }: Parts,
): Promise<void> {
  const arrivedAt = performance.now();
  const { headers, method, socket } = request;
  const response = reply.hijack().raw;
  // Read now: a closed socket has forgotten its peer.
  const address = addressOf(request);
  const userAgent = shortened(headers['user-agent'] ?? '');
  const doctorsGet = method === 'GET' && userAgent === DOCTOR;
  const credential = bearerCredential(headers.authorization);
  const seat = seats.offer(address, () => socket.destroy());
  // A response that is queued behind another never hears that its connection closed.
  for (const message of [response, request.raw]) message.once('close', seat.leave);

  let verdict: Verdict =
    credential === undefined
      ? { outcome: 'refused', reason: hasTokenInUrl(request) ? 'token-in-url' : 'bad-header' }
      : await gate
          .admit({
            credential,
            spec: clientSpec(headers.accept, userAgent),
            gzip: packing !== 'none',
            hold: isIgnition(userAgent),
            wantsBody: method === 'GET' && !doctorsGet,
            takeSeat: seat.take,
            gone: () => socket.destroyed,
            onHeld: (held) => onHeld(sightingOf(held, address, userAgent)),
          })
          .catch((error: unknown): Verdict => {
            return { outcome: 'waiting', reason: 'internal-error', detail: messageOf(error) };
          });

  // A caching proxy may turn a doctor's HEAD into a GET. No use was spent, so no payload may go.
  if (doctorsGet && verdict.outcome === 'served' && isLimited(verdict.claim)) {
    verdict = { outcome: 'refused', claim: verdict.claim, reason: 'use-withheld' };
  }

  const retry = unknownToken === 'retry' && credential !== undefined;
  const { status, headers: extra, body } = answerTo(verdict, packing, userAgent, retry);
  const report = (whole: boolean): void => {
    const broken = verdict.outcome === 'served' && !whole;
    onVisit({
      ...sightingOf(verdict, address, userAgent),
      ...(broken && { outcome: 'refused', reason: 'download-broken' }),
      method,
      nodePool: verdict.claim?.pool.nodePool,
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
    ...(verdict.claim && { [USES_HEADER]: isLimited(verdict.claim) ? 'limited' : 'unlimited' }),
    ...('reason' in verdict && { [REASON_HEADER]: verdict.reason }),
    ...extra,
  });
  if (verdict.outcome === 'served' && method === 'GET') {
    downloads.send(response, verdict.bytes, {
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

function isLimited(claim: Claim): boolean {
  return claim.kind === 'node' && claim.token.maxUses !== undefined;
}

function sightingOf(verdict: Verdict, address: string, userAgent: string): Sighting {
  const { claim, outcome } = verdict;
  return {
    address,
    userAgent,
    pool: claim?.pool.name,
    tokenId: claim && tokenId(claim.digest),
    outcome,
    reason: 'reason' in verdict ? verdict.reason : undefined,
    detail: 'detail' in verdict ? verdict.detail : undefined,
  };
}

function answerTo(
  verdict: Verdict,
  packing: Packing,
  userAgent: string,
  retryRefusal: boolean,
): Answer {
  if (verdict.outcome === 'served') {
    const headers = {
      'content-type': packing === 'file' ? 'application/gzip' : 'application/json',
      ...(packing === 'encoding' && { 'content-encoding': 'gzip' }),
    };
    return { status: 200, headers, body: verdict.bytes };
  }
  const waiting = verdict.outcome === 'waiting';
  const line = waiting ? WAIT_REASONS[verdict.reason] : REFUSAL_REASONS[verdict.reason];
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
