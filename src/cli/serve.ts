import { once, setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Logger } from 'pino';
import { messageOf, PilotlightError } from '../pools/errors.ts';
import type { Store } from '../pools/store.ts';
import { mergeRenderer } from '../renderers/merge.ts';
import { urlRenderer } from '../renderers/url.ts';
import { DirectoryStore } from '../stores/directory/store.ts';
import { createLog } from '../telemetry/log.ts';
import { Metrics } from '../telemetry/metrics.ts';
import { backgroundTasks } from './background.ts';
import { startCore } from './serve/core.ts';
import { adminListener, metricsListener, nodeListener } from './serve/listeners.ts';
import { setUpTls } from './serve/tls.ts';
import { welcome } from './serve/welcome.ts';
import type { Settings } from './settings.ts';
import { readTokenFile } from './token-file.ts';

/** Runs the server until SIGTERM or SIGINT. */
export async function serve(settings: Settings): Promise<number> {
  const log = createLog(settings.logLevel);
  const stopping = stopSignal();
  if (!settings.pools) {
    throw new PilotlightError('BadSetting', '--pools: give the folder that holds the pools');
  }
  const store = new DirectoryStore({ poolsDir: settings.pools, stateDir: settings.stateDir, log });
  try {
    await store.open(stopping);
    await run(settings, store, log, stopping);
  } catch (error) {
    if (!stopping.aborted) throw error;
  } finally {
    await store.close();
  }
  log.info('stopped');
  return 0;
}

async function run(
  settings: Settings,
  store: Store,
  log: Logger,
  stopping: AbortSignal,
): Promise<void> {
  const tasks = backgroundTasks();
  const metrics = new Metrics();
  const adminToken = await adminTokenSource(settings, store);
  const tls = await setUpTls(settings, { store, tasks, log }, stopping);
  const { identity } = tls;
  if (identity) {
    const help = 'When the serving certificate ends.';
    metrics.gauge('certificate_expiry_timestamp_seconds', help, () => identity.expiresAt / 1000);
  }
  const renderers = { merge: mergeRenderer(tasks), url: urlRenderer() };
  const core = startCore(settings, { store, renderers, engine: tasks, metrics, log }, stopping);

  const notReady = (): string | undefined => (stopping.aborted ? 'shutting down' : undefined);
  const nodes = nodeListener(settings, core, identity, notReady);
  const nodesUrl = await nodes.listen(settings.addr, '--addr');
  const endpoint = (): ReturnType<typeof tls.endpoint> => tls.endpoint(nodesUrl);
  const admin = adminListener(settings, core, { identity, endpoint, adminToken });
  const monitor = metricsListener(metrics, notReady);
  const urls = {
    nodes: nodesUrl,
    admin: await admin.listen(settings.adminAddr, '--admin-addr'),
    metrics: await monitor.listen(settings.metricsAddr, '--metrics-addr'),
  };
  log.info({ ...urls, pools: store.catalog.pools().length }, 'listening');
  for (const cause of endpoint().warnings) log.warn({ cause }, 'nodes may not reach this server');
  if (settings.welcome) welcome(settings, store, urls);

  // Should the background work break down, the process ends rather than serve ever staler payloads.
  await Promise.race([core.stopped, stopping.aborted || once(stopping, 'abort')]);
  log.info('shutting down');
  await sleep(settings.shutdownDelay);
  const { shutdownTimeout } = settings;
  const [cut] = await Promise.all([
    nodes.close(shutdownTimeout),
    admin.close(shutdownTimeout),
    Promise.race([core.stopped, sleep(shutdownTimeout)]),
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
  if (file === undefined) return store.adminToken().then(() => () => store.adminToken());
  await readTokenFile(file).catch((error: unknown) => {
    throw new PilotlightError('BadSetting', `--admin-token-file: ${messageOf(error)}`);
  });
  return () => readTokenFile(file);
}
