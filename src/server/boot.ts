import type { Endpoint } from '../http/admin/tokens.ts';
import { type BootEvent, bootRoutes } from '../http/boot.ts';
import { plainNotFound } from '../http/health.ts';
import { userData } from '../ignition/user-data.ts';
import { NetworkBoot } from '../machines/network-boot.ts';
import { Listener } from '../net/listener.ts';
import { RequestLimiter } from '../net/request-limiter.ts';
import { BootClients } from '../nodes/boot-clients.ts';
import type { Settings } from '../settings/serve.ts';
import { auditLog } from '../telemetry/log.ts';
import type { Tenant } from './tenant.ts';

const MAX_CONNECTIONS = 256;
const MAX_ACTIVE_REQUESTS = 192;

/** Builds the listener for network boot, which is plain HTTP and serves no payload. */
export function bootListener(
  { bootUrl, trustProxy }: Settings,
  tenant: Tenant,
  endpoint: () => Endpoint,
): Listener {
  const listener = new Listener({
    maxConnections: MAX_CONNECTIONS,
    // The address owns a window, so only a proxy that is named by its address may supply one.
    trustProxy: trustProxy !== true && trustProxy,
    routerOptions: { ignoreDuplicateSlashes: true, ignoreTrailingSlash: true },
  });
  bootRoutes(listener.app, {
    boot: new NetworkBoot(
      tenant.store.index,
      tenant.machines,
      (pool, machine) => tenant.revisions.selectForMachine(pool, machine)?.render,
    ),
    limiter: new RequestLimiter(MAX_ACTIVE_REQUESTS),
    bootUrl,
    userData: (token) => userData({ ...endpoint(), token }),
    onRequest: recorder(tenant),
  });
  plainNotFound(listener.app, 'Network boot starts at /boot.ipxe.');
  return listener;
}

/** Returns the function that logs, audits and counts a request, and lists its client. */
function recorder({ observations, metrics, log }: Tenant): (event: BootEvent) => void {
  const audit = auditLog(log);
  const clients = (observations.bootClients = new BootClients());
  let refusals = 0;
  const help = 'Requests for user data whose install window another address had taken.';
  metrics.count('boot_window_refusals_total', help, () => refusals);

  return ({ route, client, decision, status }) => {
    const { outcome } = decision;
    const reason = outcome === 'refused' ? decision.reason : undefined;
    const detail = outcome === 'waiting' ? decision.detail : undefined;
    const { name: machine, pool } = decision.machine ?? {};
    log.info({ route, ...client, machine, pool, status, outcome, reason, detail }, 'boot request');
    if (reason === 'unknown-machine') clients.noteUnknown(client);
    if (route !== 'user-data' || machine === undefined) return;
    if (reason === 'window-taken') {
      refusals++;
      clients.noteRefused(machine, client);
    } else if (outcome !== 'served') return;
    const entry = { action: 'takeWindow', address: client.address, machine, pool, status };
    audit.info({ ...entry, result: reason ? 'Forbidden' : 'done' }, 'audit');
  };
}
