import {
  API_SERVER_PROGRAMS,
  API_SERVICE_ADDRESS,
  startApiServer,
  type ApiServer,
} from '../api-server.ts';
import { run, type Child, type ChildOptions, type Command, type Wrapper } from '../child.ts';
import { ignoreStatus } from '../kube-admin.ts';
import { orSkip, programPaths } from '../programs.ts';
import { waitUntil } from '../wait-until.ts';
import { startBridge, type Bridge } from './bridge.ts';
import { COMPONENT_PROGRAMS, startComponents } from './components.ts';
import { CONTAINERD_PROGRAMS, startContainerd, type ImageStore } from './containerd.ts';
import { startRegistry, type Registry } from './registry.ts';
import { NODE_ADDRESS, startSandbox, type Sandbox } from './sandbox.ts';

/**
 * A Kubernetes of one node, with controllers and real pods, on a network of its own. That network
 * has no way out and no DNS. Its addresses, `url` and those in kubeconfigs too, work only through
 * `fetch`, `forward`, `command` and `run`.
 */
export interface KubeNode extends ApiServer, ImageStore, Pick<Bridge, 'fetch' | 'forward'> {
  /** Where pods reach a NodePort, or a server that was started with `command`. */
  readonly address: string;
  readonly registry: Registry;
  /** Makes a command run on the node's network. It is the `wrapper` of `Child` and `bootNode`. */
  readonly command: Wrapper;
  /** Runs a program such as helm there to its end, as the cluster's admin, and gives its output. */
  run(command: Command, options?: Omit<ChildOptions, 'wrapper'>): Promise<string>;
  /** Makes a namespace under Pod Security `restricted`, unless its labels say otherwise. */
  createNamespace: ApiServer['createNamespace'];
  /** Ends all that runs inside, and leaves nothing behind. So does the end of this process. */
  stop(): Promise<void>;
}

/**
 * For the top of a suite: `describe.skipIf(!(await canStartKubeNode()))`.
 * If this machine cannot run a node, it prints why. With `CI=true` it throws.
 */
export async function canStartKubeNode(): Promise<boolean> {
  const programs = await orSkip(async () => {
    await (await startSandbox()).stop();
    return programPaths(
      'docker-registry',
      ...CONTAINERD_PROGRAMS,
      ...COMPONENT_PROGRAMS,
      ...API_SERVER_PROGRAMS,
    );
  });
  return programs !== undefined;
}

/** Resolves once pods can be scheduled and Service addresses work. */
export async function startKubeNode(): Promise<KubeNode> {
  const sandbox = await startSandbox();
  let bridge: Bridge | undefined;
  try {
    bridge = await startBridge(sandbox);
    return await startCluster(sandbox, bridge);
  } catch (error) {
    bridge?.close();
    await sandbox.stop();
    throw error;
  }
}

async function startCluster(sandbox: Sandbox, bridge: Bridge): Promise<KubeNode> {
  const { dir, command } = sandbox;
  const { fetch, forward } = bridge;
  const starting = [
    startApiServer({ site: { address: NODE_ADDRESS, dir, command, forward } }),
    startContainerd(sandbox),
    startRegistry(sandbox, bridge),
  ] as const;
  // If one fails, the others must not still be writing when the sandbox is removed.
  await Promise.allSettled(starting);
  const [api, { containerd, images }, registry] = await Promise.all(starting);
  const programs = { containerd, ...(await startComponents(sandbox, api)) };
  await waitUntil('the node to take pods', () => takesPods(api), programs);
  await waitUntil('Service addresses to work', () => servicesWork(api, bridge), programs);
  await untilUsable(api, 'default', programs);

  return {
    ...api,
    ...images,
    address: NODE_ADDRESS,
    registry,
    fetch,
    forward,
    command,
    run: (program, { env, ...options } = {}) =>
      run(program, {
        ...options,
        env: { PATH: process.env.PATH, HOME: dir, KUBECONFIG: api.adminKubeconfig, ...env },
        wrapper: command,
      }),
    async createNamespace({ labels } = {}) {
      const namespace = await api.createNamespace({
        labels: { 'pod-security.kubernetes.io/enforce': 'restricted', ...labels },
      });
      await untilUsable(api, namespace, programs);
      return namespace;
    },
    async stop() {
      bridge.close();
      await Promise.all([api.admin.close(), sandbox.stop()]);
    },
  };
}

interface NodeObject {
  spec: { taints?: unknown[] };
  status: { conditions: { type: string; status: string }[] };
}

async function takesPods({ admin }: ApiServer): Promise<boolean> {
  const [node] = await admin.resource<NodeObject>('nodes').list();
  const ready = node?.status.conditions.find(({ type }) => type === 'Ready');
  return ready?.status === 'True' && !node?.spec.taints?.length;
}

async function servicesWork({ ca }: ApiServer, bridge: Bridge): Promise<boolean> {
  try {
    // Until kube-proxy has written its rules, the address is silent rather than refusing.
    const signal = AbortSignal.timeout(1000);
    const response = await bridge.fetch(`https://${API_SERVICE_ADDRESS}/readyz`, { ca, signal });
    return (await response.text()) === 'ok';
  } catch {
    return false;
  }
}

/** A pod is refused without the first of these, and waits to be retried without the second. */
function untilUsable({ admin }: ApiServer, namespace: string, programs: Record<string, Child>) {
  const has = async (type: string, name: string) =>
    (await admin.resource(type, namespace).get(name).catch(ignoreStatus(404))) !== undefined;
  return waitUntil(
    `the controllers to fill namespace ${namespace}`,
    async () => (await has('serviceaccounts', 'default')) && has('configmaps', 'kube-root-ca.crt'),
    programs,
  );
}
