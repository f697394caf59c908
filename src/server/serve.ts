import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf, PilotlightError } from '../base/errors.ts';
import { isLoopback } from '../base/host.ts';
import type { Listener } from '../net/listener.ts';
import type { Store } from '../pools/store.ts';
import type { Settings } from '../settings/serve.ts';
import { readTokenFile } from '../settings/token-file.ts';
import { LogOutput } from '../telemetry/log.ts';
import { Metrics } from '../telemetry/metrics.ts';
import { backgroundTasks } from '../threads/thread-pool.ts';
import type { Backend } from './backend.ts';
import { usableMemory } from './capacity.ts';
import { chooseBackend, namespacesOfPools } from './choose-backend.ts';
import { addGauges } from './gauges.ts';
import { collectGarbageWhenIdle } from './idle-gc.ts';
import { adminListener, metricsListener, nodeListener } from './listeners.ts';
import type { Shared } from './shared.ts';
import { Shutdown } from './shutdown.ts';
import { startTenant } from './tenant.ts';
import { setUpTls } from './tls.ts';
import { welcome } from './welcome.ts';

/** Runs the server until it gets a signal or fails. Either way, it lets downloads finish. */
export async function serve(settings: Settings, env: NodeJS.ProcessEnv): Promise<number> {
  const output = new LogOutput(settings.logLevel);
  const { log } = output;
  const shutdown = new Shutdown(log);
  const metrics = new Metrics();
  const help = 'Log lines dropped because standard output did not take them.';
  metrics.count('log_lines_dropped_total', help, () => output.droppedLines);
  const namespaceOf = namespacesOfPools(settings, env);
  const tasks = backgroundTasks({ memoryBytes: usableMemory(), namespaceOf });
  const shared = { env, log, metrics, tasks, namespaceOf };
  try {
    const backend = await chooseBackend(settings, shared);
    await run(settings, backend, shared, shutdown)
      .catch((error: unknown) => {
        if (!shutdown.signal.aborted) throw error;
      })
      .finally(() => backend.close());
    shutdown.throwIfFailed();
    log.info('stopped');
    return 0;
  } finally {
    await output.flush();
  }
}

/** Opens the store, starts the tenant and the listeners, and drains them once shutdown begins. */
async function run(
  settings: Settings,
  backend: Backend,
  shared: Shared,
  shutdown: Shutdown,
): Promise<void> {
  const { signal: stopping } = shutdown;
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
  const tenant = await startTenant(settings, backend, tls.checkInEndpoint, shared, stopping);
  addGauges(tenant, stopping);

  const nodes = nodeListener(settings, tenant, certificate, notReady);
  const nodesUrl = await nodes.listen(settings.addr, '--addr');
  const endpoint = () => tls.endpoint(nodesUrl);
  const admin = adminListener(settings, tenant, { backend, certificate, endpoint, adminToken });
  const background = [tenant.stopped];
  let boot: Listener | undefined;
  // Nodes may be downloading from here on, so no error may skip the draining below.
  try {
    const adminUrl = await admin.listen(settings.adminAddr, '--admin-addr');
    let bootUrl: string | undefined;
    if (settings.bootAddr) {
      boot = (await import('./boot.ts')).bootListener(settings, tenant, endpoint);
      bootUrl = await boot.listen(settings.bootAddr, '--boot-addr');
    }
    if (backend.announce) background.push(backend.announce(adminUrl, certificate, stopping));
    if (backend.runControllers)
      background.push(backend.runControllers({ ...tenant, certificate, endpoint }, stopping));
    started = true;
    background.push(collectGarbageWhenIdle(stopping));

    const urls = { nodes: nodesUrl, admin: adminUrl, metrics: metricsUrl };
    log.info({ ...urls, boot: bootUrl, pools: store.index.pools().length }, 'listening');
    for (const cause of endpoint().warnings) log.warn({ cause }, 'nodes may not reach this server');
    if (!certificate && !isLoopback(settings.adminAddr.host)) {
      log.warn(
        { admin: adminUrl },
        'with --no-tls, admin credentials cross the network in the clear',
      );
    }
    if (settings.welcome) welcome(settings, store, urls, await adminToken());

    // If the background work fails, the process exits rather than serve ever older payloads.
    await Promise.race([Promise.all(background), stopping.aborted || once(stopping, 'abort')]);
  } catch (error) {
    shutdown.fail(error);
  }

  if (started) {
    log.info('shutting down');
    await sleep(settings.shutdownDelay);
  }
  const timeUp = sleep(settings.shutdownTimeout);
  const cut = await drain(nodes, [admin, boot], background, settings.shutdownTimeout);
  // Only this process can give back the uses that it counted and did not serve.
  await Promise.race([tenant.tokens.uses.settled(), timeUp]);
  await tenant.close();
  if (cut > 0) log.warn({ downloads: cut }, 'downloads cut at --shutdown-timeout');
  await monitor.close(0);
}

/** Waits for responses and background work to end. Resolves to the number of downloads cut. */
async function drain(
  nodes: Listener,
  others: (Listener | undefined)[],
  background: Promise<unknown>[],
  timeoutMs: number,
): Promise<number> {
  const [cut] = await Promise.all([
    nodes.close(timeoutMs),
    ...others.flatMap((listener) => listener?.close(timeoutMs) ?? []),
    Promise.race([Promise.allSettled(background), sleep(timeoutMs)]),
  ]);
  return cut;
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
