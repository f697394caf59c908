import manifest from '../../package.json' with { type: 'json' };
import { isLoopback } from '../base/host.ts';
import { allTokenRoutes } from '../http/admin/all-tokens.ts';
import { adminApi } from '../http/admin/api.ts';
import { Authenticator } from '../http/admin/authenticator.ts';
import { diffRoute } from '../http/admin/diff.ts';
import { adminTokenLogin } from '../http/admin/login.ts';
import { machineRoutes } from '../http/admin/machines.ts';
import { nodeRoutes } from '../http/admin/nodes.ts';
import { openApi } from '../http/admin/openapi.ts';
import { pageRoutes } from '../http/admin/page.ts';
import { poolRoutes } from '../http/admin/pools.ts';
import { problemOf, sendProblem } from '../http/admin/problems.ts';
import { revisionRoutes } from '../http/admin/revisions.ts';
import { type Endpoint, tokenRoutes } from '../http/admin/tokens.ts';
import { checkInRoute } from '../http/check-in.ts';
import { healthRoutes, metricsRoute, plainNotFound } from '../http/health.ts';
import { ignitionRoutes } from '../http/ignition.ts';
import { peerRoute } from '../http/peers.ts';
import { watchHandshakes } from '../net/handshake-failures.ts';
import { Listener, type ListenerOptions } from '../net/listener.ts';
import { RequestLimiter } from '../net/request-limiter.ts';
import type { Settings } from '../settings/serve.ts';
import type { Metrics } from '../telemetry/metrics.ts';
import type { ServingCertificate } from '../tls/serving-certificate.ts';
import type { Backend } from './backend.ts';
import { connectionsWithin, processLimits } from './capacity.ts';
import type { Tenant } from './tenant.ts';

/** The share of connections that may have a request in progress. The rest are for handshakes and 503s. */
const ACTIVE_REQUEST_SHARE = 3 / 4;

/** Says why the server is not ready, or gives undefined if it is. */
type NotReady = () => string | undefined;

export function metricsListener(metrics: Metrics, notReady: NotReady): Listener {
  const listener = new Listener();
  metricsRoute(listener.app, metrics);
  healthRoutes(listener.app, notReady);
  plainNotFound(listener.app, 'Metrics are at /metrics.');
  return listener;
}

export function nodeListener(
  settings: Settings,
  { resolver, observations, tracking, metrics, log, onRequest, onFailedHandshake }: Tenant,
  certificate: ServingCertificate | undefined,
  notReady: NotReady,
): Listener {
  const { maxConnections = connectionsWithin(processLimits()) } = settings;
  const listener = new Listener({
    certificate,
    maxConnections,
    trustProxy: proxyTrust(settings),
    // A base URL that ends in a slash gives `//ignition`, and a 404 would end the boot.
    routerOptions: { ignoreDuplicateSlashes: true },
  });
  const { connections } = listener;
  metrics.gauge('connections', 'Open connections of nodes.', () => connections.size);
  metrics.gauge('connections_limit', 'The most node connections kept open.', () => maxConnections);
  metrics.count(
    'connections_evicted_total',
    'Idle connections closed to admit new ones.',
    () => connections.evicted,
  );
  ignitionRoutes(listener.app, {
    resolver,
    limiter: new RequestLimiter(Math.ceil(maxConnections * ACTIVE_REQUEST_SHARE)),
    unknownToken: settings.unknownToken,
    onHeld: (event) => observations.noteHeld(event),
    onRequest,
  });
  checkInRoute(listener.app, tracking.checkIn, log);
  if (certificate) watchHandshakes(listener.app.server, onFailedHandshake);
  healthRoutes(listener.app, notReady);
  plainNotFound(listener.app, 'Nodes GET their config from /ignition.');
  return listener;
}

export interface AdminParts {
  backend: Backend;
  certificate: ServingCertificate | undefined;
  endpoint: () => Endpoint;
  adminToken: () => Promise<string>;
}

export function adminListener(settings: Settings, tenant: Tenant, parts: AdminParts): Listener {
  const { store, observations, namespaceOf, log } = tenant;
  const listener = new Listener({
    certificate: isLoopback(settings.adminAddr.host) ? undefined : parts.certificate,
    trustProxy: proxyTrust(settings),
    // A pool's name can be as long as a folder's, and longer once escaped.
    routerOptions: { maxParamLength: 1024 },
    frameworkErrors: (error, _request, reply) => void sendProblem(reply, problemOf(error)),
  });
  const { logins = [], replicas } = parts.backend;
  if (replicas) peerRoute(listener.app, observations, replicas);
  const routes = [
    ...poolRoutes(tenant),
    ...revisionRoutes(tenant),
    diffRoute(tenant),
    ...tokenRoutes({ ...tenant, endpoint: parts.endpoint }),
    ...allTokenRoutes({ ...tenant, endpoint: parts.endpoint }),
    ...machineRoutes({ ...tenant, endpoint: parts.endpoint, hasBootListener: !!settings.bootAddr }),
    ...nodeRoutes(tenant),
  ];
  adminApi(listener.app, {
    routes,
    authenticator: new Authenticator([adminTokenLogin(parts.adminToken), ...logins], store.index),
    store,
    namespaceOf,
    log,
  });
  listener.app.get('/openapi.json', () => openApi(routes, manifest.version));
  pageRoutes(listener.app);
  return listener;
}

/** A plain `--trust-proxy` trusts whoever connects, but only for the last forwarded address. */
function proxyTrust({ trustProxy }: Settings): ListenerOptions['trustProxy'] {
  return trustProxy === true ? (_address, hop) => hop === 0 : trustProxy;
}
