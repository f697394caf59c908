import { randomUUID } from 'node:crypto';
import { isIPv6 } from 'node:net';
import { hostname, networkInterfaces } from 'node:os';
import { localUrl } from '../base/host.ts';
import { connect } from '../kube/client.ts';
import { PeerDiscovery } from '../kube/peer-discovery.ts';
import { secretFiles, type Settings } from '../settings/serve.ts';
import { KubernetesStore } from '../stores/kubernetes/store.ts';
import type { Backend } from './backend.ts';
import { controlIgnitionPools } from './ignition-pools.ts';
import { podRenderer } from './pod-renderer.ts';
import { checkRbacLogin, rbacLogin } from './rbac-login.ts';
import type { Shared } from './shared.ts';

export async function kubernetesBackend(
  namespace: string,
  settings: Settings,
  shared: Shared,
): Promise<Backend> {
  const { env, metrics, log } = shared;
  // The random part makes a container that restarts in the same pod a different replica.
  const identity = `${hostname()}-${randomUUID().slice(0, 8)}`;
  const { leaseDuration: leaseMs, watchTimeout, inPlacePayload } = settings;
  const watchSeconds = Math.ceil(watchTimeout / 1000);
  const client = await connect({ env, namespace, watchSeconds, log });
  const store = new KubernetesStore({
    client,
    identity,
    leaseMs,
    inPlacePayload,
    log,
    namespaceSelector: settings.namespaceSelector,
    ownSecrets: { names: settings.ownSecrets ?? [], files: secretFiles(settings) },
    inspect: shared.tasks.inspectFile,
  });
  const discovery = new PeerDiscovery(client, { identity, log });
  const pod = await podRenderer(settings, client, shared);
  const closed = new AbortController();
  metrics.gauge('watch_connected', '1 while the watch on Secrets is up.', () => +store.connected);

  return {
    store,
    remote: true,
    pod,
    async open(signal) {
      await store.open(signal);
      await pod.open(AbortSignal.any([signal, closed.signal]));
      if (settings.rbacLogin) await checkRbacLogin(client, signal);
    },
    logins: settings.rbacLogin ? [rbacLogin(client)] : [],
    async close() {
      closed.abort();
      await store.close();
      client.close();
    },
    replicas: {
      identity,
      token: () => store.credentials.peerToken(),
      others: () => discovery.peers(),
    },
    runControllers: (serving, signal) =>
      controlIgnitionPools(store.ignitionPools, settings.rotateEvery, serving, signal),
    announce(adminUrl, certificate, signal) {
      const url = peerUrl(adminUrl, settings.peerHost);
      const secure = url.startsWith('https:');
      const peer = () => ({ url, cert: secure ? certificate?.pair.cert : undefined });
      return discovery.announce(peer, signal);
    },
  };
}

/** Gives the URL by which other replicas reach this one's admin listener. */
function peerUrl(adminUrl: string, peerHost: string | undefined): string {
  const url = new URL(adminUrl);
  const onEveryInterface = localUrl(adminUrl) !== adminUrl;
  const host = peerHost ?? (onEveryInterface ? ownAddress(url.hostname === '[::]') : undefined);
  if (host === undefined) return localUrl(adminUrl);
  url.hostname = isIPv6(host) ? `[${host}]` : host;
  return url.origin;
}

/** Finds this pod's address. A pod has only one interface besides loopback. */
function ownAddress(mayBeIPv6: boolean): string | undefined {
  return Object.values(networkInterfaces())
    .flat()
    .find((one) => one && !one.internal && !one.scopeid && (mayBeIPv6 || one.family === 'IPv4'))
    ?.address;
}
