import type { FastifyInstance, FastifyReply, FastifyRequest } from 'fastify';
import type { BootDecision, BootRequest, NetworkBoot } from '../machines/network-boot.ts';
import type { RequestLimiter } from '../net/request-limiter.ts';
import { normalizeMac, normalizeUuid } from '../pools/machine.ts';
import { addressOf, REASON_HEADER } from './headers.ts';

const RETRY_SECONDS = 5;

/**
 * iPXE retries a 503 that has `Retry-After`, and this script retries any other failure. `netX` is
 * the interface that booted. UEFI firmware tries its next boot entry only after a failure, and a
 * BIOS does so after any exit.
 */
const ENTRY_SCRIPT = `#!ipxe
:ask
chain --autofree ./ipxe?mac=\${netX/mac:hexhyp}&uuid=\${uuid} && goto disk ||
imgfree
echo Pilotlight: trying again in ${RETRY_SECONDS} seconds
sleep ${RETRY_SECONDS}
goto ask
:disk
iseq \${platform} efi && exit 1 ||
exit
`;

const REFUSALS = {
  'unknown-machine': 'this machine is not in the inventory',
  'ambiguous-machine': 'the MAC and the UUID belong to different machines',
  'no-window': 'this machine has no open install window',
  'window-taken': 'the user data of this install window has been taken',
};

export interface BootEvent {
  route: 'ipxe' | 'user-data';
  client: BootRequest;
  decision: BootDecision;
  status: number;
}

export interface BootRouteOptions {
  boot: NetworkBoot;
  limiter: RequestLimiter;
  /** Without it, a machine is sent back to the host that it asked. */
  bootUrl: URL | undefined;
  userData: (token: string) => object;
  onRequest: (event: BootEvent) => void;
}

export function bootRoutes(app: FastifyInstance, options: BootRouteOptions): void {
  const { boot, limiter, bootUrl, userData, onRequest } = options;

  /** Runs `decide` unless too many requests are waiting for the store already. */
  async function limited(
    request: FastifyRequest,
    decide: (client: BootRequest) => Promise<BootDecision>,
  ): Promise<Pick<BootEvent, 'client' | 'decision'>> {
    const client = clientOf(request);
    const permit = limiter.createPermit(client.address, () => request.socket.destroy());
    if (!permit.reserve(0))
      return { client, decision: { outcome: 'waiting', detail: 'overloaded' } };
    return { client, decision: await decide(client).finally(permit.release) };
  }

  app.addHook('onRequest', (_request, reply, done) => {
    reply.header('cache-control', 'no-store');
    done();
  });

  // dnsmasq adds `.0` to the name in a `pxe-service` line.
  for (const url of ['/boot.ipxe', '/boot.ipxe.0']) app.get(url, () => ENTRY_SCRIPT);

  app.get('/ipxe', async (request, reply) => {
    const base = bootUrl ?? requestedUrl(request);
    if (!base) return reply.code(400).send('The Host header is malformed.\n');
    const asked = await limited(request, (client) =>
      boot.script(client, base.href.replace(/\/+$/, '')),
    );
    const { decision } = asked;
    if (decision.outcome === 'served') reply.send(decision.value);
    else if (decision.outcome === 'waiting') sendWait(reply);
    else {
      const script = `#!ipxe\necho Pilotlight: ${REFUSALS[decision.reason]}\nexit\n`;
      reply.header(REASON_HEADER, decision.reason).send(script);
    }
    onRequest({ route: 'ipxe', ...asked, status: reply.statusCode });
    return reply;
  });

  // A probe with HEAD must not take the window.
  app.head('/user-data', (_request, reply) => reply.code(405).header('allow', 'GET').send());
  app.get('/user-data', { exposeHeadRoute: false }, async (request, reply) => {
    const asked = await limited(request, (client) => boot.token(client));
    const { decision } = asked;
    if (decision.outcome === 'served') reply.send(userData(decision.value));
    else if (decision.outcome === 'waiting') sendWait(reply);
    else {
      reply.code(decision.reason === 'window-taken' ? 403 : 404);
      reply.header(REASON_HEADER, decision.reason).send(`${REFUSALS[decision.reason]}\n`);
    }
    onRequest({ route: 'user-data', ...asked, status: reply.statusCode });
    return reply;
  });
}

/** The cause goes only to the log, since it may name files and variables. */
function sendWait(reply: FastifyReply): void {
  reply.code(503).header('retry-after', RETRY_SECONDS).send();
}

/** Text that is no MAC or UUID is dropped here, so none reaches a script, a log or a list. */
function clientOf(request: FastifyRequest): BootRequest {
  const { mac, uuid } = request.query as Record<string, unknown>;
  return {
    address: addressOf(request),
    mac: typeof mac === 'string' ? normalizeMac(mac) : undefined,
    uuid: typeof uuid === 'string' ? normalizeUuid(uuid) : undefined,
  };
}

function requestedUrl({ headers: { host = '' } }: FastifyRequest): URL | undefined {
  const url = `http://${host}`;
  return /^[\w.:[\]-]+$/.test(host) && URL.canParse(url) ? new URL(url) : undefined;
}
