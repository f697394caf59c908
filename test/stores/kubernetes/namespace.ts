import { onTestFinished } from 'vitest';
import { inspectFile } from '../../../src/ignition/inspect.ts';
import { connect } from '../../../src/kube/client.ts';
import { KubernetesStore } from '../../../src/stores/kubernetes/store.ts';
import type { ApiServer } from '../../support/api-server.ts';
import { type Cluster, newCluster } from '../../support/cluster.ts';
import type { Rule } from '../../support/kube-accounts.ts';
import { captureLog } from '../../support/log.ts';

/** A new namespace, for stores that run in this process until the test ends. */
export async function newNamespace(api: ApiServer, rules?: Rule[]) {
  const cluster = await newCluster(api, rules);
  const { log, lines } = captureLog();

  /** `port` is that of a relay through which it reaches the API server. */
  const open = (port?: number) => openStore(api, cluster, log, port);
  return { ...cluster, open, log, lines };
}

/** Opens a store in this process, until the test ends. */
export async function openStore(
  api: ApiServer,
  { namespace, account }: Cluster,
  log = captureLog().log,
  port?: number,
) {
  const kubeconfig = await api.kubeconfig(account, { port });
  const client = await connect({ namespace, kubeconfig, env: {}, log });
  const store = new KubernetesStore({
    client,
    identity: 'test',
    log,
    ownSecrets: { names: [], files: [] },
    inspect: async (file) => inspectFile(file),
  });
  onTestFinished(() => store.close().then(() => client.close()));
  await store.open(new AbortController().signal);
  return store;
}
