import { once, setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf, PilotlightError } from '../base/errors.ts';
import { isLoopback } from '../base/host.ts';
import type { Store } from '../pools/store.ts';
import type { Settings } from '../settings/serve.ts';
import { readTokenFile } from '../settings/token-file.ts';
import { createLog } from '../telemetry/log.ts';
import { Metrics } from '../telemetry/metrics.ts';
import { backgroundTasks } from '../threads/thread-pool.ts';
import type { Backend } from './backend.ts';
import { chooseBackend } from './choose-backend.ts';
import { addGauges } from './gauges.ts';
import { collectGarbageWhenIdle } from './idle-gc.ts';
import { adminListener, metricsListener, nodeListener } from './listeners.ts';
import type { Shared } from './shared.ts';
import { startTenant } from './tenant.ts';
import { setUpTls } from './tls.ts';
import { welcome } from './welcome.ts';

/** Runs the server until SIGTERM or SIGINT, and resolves to the exit code. */
export async function serve(settings: Settings, env: NodeJS.ProcessEnv): Promise<number> {
  const log = createLog(settings.logLevel);
  const stopping = stopSignal();
  const shared = { env, log, metrics: new Metrics(), tasks: backgroundTasks() };
  const backend = await chooseBackend(settings, shared);
  try {
    await run(settings, backend, shared, stopping);
  } catch (error) {
    if (!stopping.aborted) throw error;
  } finally {
    await backend.close();
  }
  log.info('stopped');
  return 0;
}

/** Opens the store, starts the tenant and the listeners, and drains them once `stopping` aborts. */
async function run(
  settings: Settings,
  backend: Backend,
  shared: Shared,
  stopping: AbortSignal,
): Promise<void> {
  const { metrics, log } = shared;
  const { store } = backend;
  let started = false;
  const notReady = (): string | undefined => {
    if (stopping.aborted) return 'shutting down';
    return started ? undefined : 'reading the store';
  };
  const monitor = metricsListener(metrics, notReady);
  // A directory opens before any port, so that a second server reports the lock, not a port in use.
  if (!backend.remote) await backend.open(stopping);
  const metricsUrl = await monitor.listen(settings.metricsAddr, '--metrics-addr');
  if (backend.remote) await backend.open(stopping);

  const adminToken = await adminTokenSource(settings, store);
  const tls = await setUpTls(settings, store.credentials, shared, stopping);
  const { certificate } = tls;
  const tenant = startTenant(settings, backend, shared, stopping);
  addGauges(tenant, stopping);

  const nodes = nodeListener(settings, tenant, certificate, notReady);
  const nodesUrl = await nodes.listen(settings.addr, '--addr');
  const endpoint = () => tls.endpoint(nodesUrl);
  const admin = adminListener(settings, tenant, { backend, certificate, endpoint, adminToken });
  const adminUrl = await admin.listen(settings.adminAddr, '--admin-addr');
  const announcing = backend.announce?.(adminUrl, certificate, stopping);
  const background = Promise.all([tenant.stopped, announcing]);
  started = true;
  collectGarbageWhenIdle();

  const urls = { nodes: nodesUrl, admin: adminUrl, metrics: metricsUrl };
  log.info({ ...urls, pools: store.index.pools().length }, 'listening');
  for (const cause of endpoint().warnings) log.warn({ cause }, 'nodes may not reach this server');
  if (!certificate && !isLoopback(settings.adminAddr.host)) {
    log.warn(
      { admin: adminUrl },
      'with --no-tls, admin credentials cross the network in the clear',
    );
  }
  if (settings.welcome) welcome(settings, store, urls, await adminToken());

  // If the background work fails, the process exits rather than serve ever older payloads.
  await Promise.race([background, stopping.aborted || once(stopping, 'abort')]);

  log.info('shutting down');
  const { shutdownDelay, shutdownTimeout } = settings;
  await sleep(shutdownDelay);
  const [cut] = await Promise.all([
    nodes.close(shutdownTimeout),
    admin.close(shutdownTimeout),
    Promise.race([background, sleep(shutdownTimeout)]),
  ]);
  if (cut > 0) log.warn({ downloads: cut }, 'downloads cut at --shutdown-timeout');
  await monitor.close(0);
}

/** Ignores a second signal, because a terminal and `npm` each send one for a single Ctrl-C. */
function stopSignal(): AbortSignal {
  const controller = new AbortController();
  setMaxListeners(0, controller.signal);
  for (const signal of ['SIGTERM', 'SIGINT']) process.on(signal, () => controller.abort());
  return controller.signal;
}

/** Reads the token once at start-up, so that a bad file stops the server and a new token is minted. */
async function adminTokenSource(settings: Settings, store: Store): Promise<() => Promise<string>> {
  const file = settings.adminTokenFile;
  const read = () => (file === undefined ? store.credentials.adminToken() : readTokenFile(file));
  await read().catch((error: unknown) => {
    if (file === undefined) throw error;
    throw new PilotlightError('BadSetting', `--admin-token-file: ${messageOf(error)}`);
  });
  return read;
}
