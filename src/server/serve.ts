import { once, setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Logger } from 'pino';
import { messageOf, PilotlightError } from '../base/errors.ts';
import { isLoopback } from '../base/host.ts';
import type { Endpoint } from '../http/admin/tokens.ts';
import type { Store } from '../pools/store.ts';
import { mergeRenderer } from '../renderers/merge.ts';
import { urlRenderer } from '../renderers/url.ts';
import type { Settings } from '../settings/serve.ts';
import { readTokenFile } from '../settings/token-file.ts';
import { createLog } from '../telemetry/log.ts';
import { Metrics } from '../telemetry/metrics.ts';
import { backgroundTasks } from '../threads/thread-pool.ts';
import type { Backend } from './backend.ts';
import { chooseBackend } from './choose-backend.ts';
import { startCore } from './core.ts';
import { collectGarbageWhenIdle } from './idle-gc.ts';
import { adminListener, metricsListener, nodeListener } from './listeners.ts';
import { setUpTls } from './tls.ts';
import { welcome } from './welcome.ts';

/** Runs the server until SIGTERM or SIGINT. */
export async function serve(settings: Settings, env: NodeJS.ProcessEnv): Promise<number> {
  const log = createLog(settings.logLevel);
  const stopping = stopSignal();
  const metrics = new Metrics();
  const backend = await chooseBackend(settings, { env, metrics, log });
  try {
    await run(settings, { backend, metrics, log }, stopping);
  } catch (error) {
    if (!stopping.aborted) throw error;
  } finally {
    await backend.close();
  }
  log.info('stopped');
  return 0;
}

async function run(
  settings: Settings,
  { backend, metrics, log }: { backend: Backend; metrics: Metrics; log: Logger },
  stopping: AbortSignal,
): Promise<void> {
  let started = false;
  const notReady = (): string | undefined => {
    if (stopping.aborted) return 'shutting down';
    return started ? undefined : 'reading the store';
  };
  const monitor = metricsListener(metrics, notReady);
  // A second server on one state directory is told of that, and not of a port in use.
  if (!backend.remote) await backend.open(stopping);
  const metricsUrl = await monitor.listen(settings.metricsAddr, '--metrics-addr');
  if (backend.remote) await backend.open(stopping);

  const { store, pod, replicas } = backend;
  const tasks = backgroundTasks();
  const adminToken = await adminTokenSource(settings, store);
  const tls = await setUpTls(settings, { store, tasks, metrics, log }, stopping);
  const { identity } = tls;
  const renderers = { merge: mergeRenderer(tasks), url: urlRenderer(), pod };
  const parts = { store, replicas, renderers, engine: tasks, metrics, log };
  const core = startCore(settings, parts, stopping);

  const nodes = nodeListener(settings, core, identity, notReady);
  const nodesUrl = await nodes.listen(settings.addr, '--addr');
  const endpoint = (): Endpoint => tls.endpoint(nodesUrl);
  const admin = adminListener(settings, core, { backend, identity, endpoint, adminToken });
  const adminUrl = await admin.listen(settings.adminAddr, '--admin-addr');
  const background = Promise.all([core.stopped, backend.announce?.(adminUrl, identity, stopping)]);
  started = true;
  collectGarbageWhenIdle();

  const urls = { nodes: nodesUrl, admin: adminUrl, metrics: metricsUrl };
  log.info({ ...urls, pools: store.index.pools().length }, 'listening');
  for (const cause of endpoint().warnings) log.warn({ cause }, 'nodes may not reach this server');
  if (!identity && !isLoopback(settings.adminAddr.host)) {
    log.warn(
      { admin: adminUrl },
      'with --no-tls, admin credentials cross the network in the clear',
    );
  }
  if (settings.welcome) welcome(settings, store, urls, await adminToken());

  // Should the background work break down, the process ends rather than serve ever staler payloads.
  await Promise.race([background, stopping.aborted || once(stopping, 'abort')]);
  log.info('shutting down');
  await sleep(settings.shutdownDelay);
  const { shutdownTimeout } = settings;
  const [cut] = await Promise.all([
    nodes.close(shutdownTimeout),
    admin.close(shutdownTimeout),
    Promise.race([background, sleep(shutdownTimeout)]),
  ]);
  if (cut > 0) log.warn({ downloads: cut }, 'downloads cut at --shutdown-timeout');
  await monitor.close(0);
}

/** A second signal changes nothing: a terminal and `npm` both send one for a single Ctrl-C. */
function stopSignal(): AbortSignal {
  const controller = new AbortController();
  setMaxListeners(0, controller.signal);
  for (const signal of ['SIGTERM', 'SIGINT']) process.on(signal, () => controller.abort());
  return controller.signal;
}

/** Reads it once now, so that a bad file stops start-up, and a self-made token exists. */
async function adminTokenSource(settings: Settings, store: Store): Promise<() => Promise<string>> {
  const file = settings.adminTokenFile;
  if (file === undefined)
    return store.credentials.adminToken().then(() => () => store.credentials.adminToken());
  await readTokenFile(file).catch((error: unknown) => {
    throw new PilotlightError('BadSetting', `--admin-token-file: ${messageOf(error)}`);
  });
  return () => readTokenFile(file);
}
