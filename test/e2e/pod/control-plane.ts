import { randomUUID } from 'node:crypto';
import { join } from 'node:path';
import { vi } from 'vitest';
import { stringify } from 'yaml';
import { SHIPPED_RULES } from '../../support/cluster.ts';
import type { WhenDone } from '../../support/lifetime.ts';
import type { KubeNode } from '../../support/node/kube-node.ts';
import { createInputs, pullSecretHash } from '../../support/release/inputs.ts';
import { scratchDir, writeFiles } from '../../support/scratch.ts';
import { ServerProcess } from '../../support/server-process.ts';
import { type Data, dataOf, nodePoolSecret } from '../../support/token-secret.ts';
import { isRender, type Pod, watchPods } from './pod-watch.ts';
import { PATIENTLY } from './scenario.ts';

/** For `holdOnPort`: such a render stays in its controller step until `letGo`. */
export const HOLD_PORT = 7000;

export type ControlPlane = Awaited<ReturnType<typeof newControlPlane>>;

/** A namespace with a hosted cluster's inputs, where pools have `release` unless they name another. */
export async function newControlPlane(node: KubeNode, release: string, whenDone: WhenDone) {
  const namespace = await node.createNamespace();
  whenDone(() => node.admin.resource('namespaces').delete(namespace));
  const pullSecret = node.registry.dockerConfig();
  const [account, watch] = await Promise.all([
    node.createAccount(namespace, Object.values(SHIPPED_RULES).flat()),
    watchPods(node, namespace, whenDone),
    createInputs(node.admin, namespace, pullSecret),
  ]);
  const secrets = node.admin.resource('secrets', namespace);
  const data = async (name: string) => dataOf(await secrets.get(name));
  const pods = node.admin.resource<Pod>('pods', namespace);

  /** A replica on the node's network, with the Role that the chart ships and no other right. */
  async function serveWith(variables: Record<string, string>, ...args: string[]) {
    // These are set inside the node's network, since entering it drops the proxy variables.
    const assignments = Object.entries(variables).map(([name, value]) => `${name}=${value}`);
    const env = { KUBECONFIG: await node.kubeconfig(account) };
    const server = new ServerProcess(['--namespace', namespace, ...args], {
      env,
      wrapper: (command) => node.command(['env', ...assignments, ...command]),
    });
    whenDone(() => server.child.kill());
    await server.listening();
    for (const listener of ['nodes', 'admin', 'metrics'] as const) {
      const url = new URL(server.urls[listener]);
      url.port = String(await node.forward(url.hostname, Number(url.port)));
      server.urls[listener] = url.origin;
    }
    server.adminToken = (await data('pilotlight-admin-token')).token;
    server.ca = (await data('pilotlight-ca'))['ca.crt'];
    return server;
  }

  /** Waits for a render pod that has an address and is not being deleted. */
  function renderPod(): Promise<Pod> {
    const isUp = (pod: Pod) => pod.status.podIP && !pod.metadata.deletionTimestamp;
    return vi.waitUntil(() => watch.present().filter(isRender).find(isUp), PATIENTLY);
  }

  return {
    node,
    whenDone,
    release,
    namespace,
    pullSecret,
    secrets,
    data,
    configMaps: node.admin.resource('configmaps', namespace),
    pods,
    watch,
    serve: (...args: string[]) => serveWith({}, ...args),
    serveWith,
    renderPod,

    /** Creates a token Secret as the NodePool controller does, and gives its token. */
    async addPool(name: string, config: string, keys: Data = {}) {
      const token = randomUUID();
      const hash = pullSecretHash(pullSecret);
      await secrets.create(
        nodePoolSecret(name, config, { token, release, 'pull-secret-hash': hash, ...keys }),
      );
      return token;
    },

    /** Lets a render that holds on `HOLD_PORT` go on, once it has come that far. */
    letGo: () =>
      vi.waitFor(async () => {
        const { podIP } = (await renderPod()).status;
        await node.fetch(`http://${podIP}:${HOLD_PORT}`, { signal: AbortSignal.timeout(30_000) });
      }, PATIENTLY),

    /** The names of the pods that exist, and of the Secrets that any render pod has mounted. */
    async leftovers() {
      const mounted = JSON.stringify(watch.ever().map(({ spec }) => spec.volumes));
      const inputs = (await secrets.list()).filter(({ metadata }) =>
        mounted.includes(`"${metadata.name}"`),
      );
      return [...(await pods.list()), ...inputs].map(({ metadata }) => metadata.name);
    },

    /** Writes a file for a flag to name. */
    yamlFile: (value: object) =>
      join(writeFiles(scratchDir(whenDone), { 'flag.yaml': stringify(value) }), 'flag.yaml'),
  };
}
