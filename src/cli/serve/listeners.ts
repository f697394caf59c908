import { adminApi } from '../../http/admin/api.ts';
import { adminTokenLogin } from '../../http/admin/login.ts';
import { poolRoutes } from '../../http/admin/pools.ts';
import { problemOf, sendProblem } from '../../http/admin/problems.ts';
import { type Endpoint, tokenRoutes } from '../../http/admin/tokens.ts';
import { healthRoutes, metricsRoute, plainNotFound } from '../../http/health.ts';
import { ignitionRoutes } from '../../http/ignition.ts';
import { Listener } from '../../http/listener.ts';
import { gatherer, peerRoute } from '../../http/peers.ts';
import type { Metrics } from '../../telemetry/metrics.ts';
import type { Identity } from '../../tls/identity.ts';
import type { Settings } from '../settings.ts';
import type { Backend } from './backend.ts';
import type { Core } from './core.ts';
import { isLoopback } from './tls.ts';

type NotReady = () => string | undefined;

export function metricsListener(metrics: Metrics, notReady: NotReady): Listener {
  const listener = new Listener();
  metricsRoute(listener.app, metrics);
  healthRoutes(listener.app, notReady);
  plainNotFound(listener.app, 'Metrics are at /metrics.');
  return listener;
}

export function nodeListener(
  { unknownToken }: Settings,
  { gate, onVisit }: Core,
  identity: Identity | undefined,
  notReady: NotReady,
): Listener {
  const listener = new Listener({ identity });
  ignitionRoutes(listener.app, { gate, unknownToken, onVisit });
  healthRoutes(listener.app, notReady);
  plainNotFound(listener.app, 'Nodes GET their config from /ignition.');
  return listener;
}

export interface AdminParts {
  backend: Backend;
  identity: Identity | undefined;
  endpoint: () => Endpoint;
  adminToken: () => Promise<string>;
}

export function adminListener(settings: Settings, core: Core, parts: AdminParts): Listener {
  const { store, observations, log } = core;
  const listener = new Listener({
    identity: isLoopback(settings.adminAddr.host) ? undefined : parts.identity,
    // A pool's name can be as long as a folder's, and longer once escaped.
    routerOptions: { maxParamLength: 1024 },
    frameworkErrors: (error, _request, reply) => void sendProblem(reply, problemOf(error)),
  });
  const { replicas, logins = [] } = parts.backend;
  if (replicas) peerRoute(listener.app, observations, replicas);
  const gather = gatherer(observations, replicas, log);
  adminApi(listener.app, {
    routes: [
      ...poolRoutes({ ...core, gather }),
      ...tokenRoutes({ ...core, gather, endpoint: parts.endpoint }),
    ],
    logins: [adminTokenLogin(parts.adminToken), ...logins],
    isPool: (name) => store.catalog.pool(name) !== undefined,
    log,
  });
  return listener;
}
