import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import type { ApiServer } from '../support/api-server.ts';
import { Child } from '../support/child.ts';
import { SHIPPED_RULES } from '../support/cluster.ts';
import { ignoreStatus } from '../support/kube-admin.ts';
import type { KubeNode } from '../support/node/kube-node.ts';
import { freePort } from '../support/ports.ts';
import { nodePoolSecret, packed, secretPatch } from '../support/token-secret.ts';
import { ignitionFor } from './configs.ts';
import { bootSome } from './faults.ts';
import { clockAhead, clockBehind, withNodeToken } from './host-faults.ts';
import { leaksIn } from './kubernetes-leaks.ts';
import { podRenders } from './pod-renders.ts';
import { type Replica, startReplica } from './replica.ts';
import type { Run } from './run.ts';
import { type Fault, newCredentials, type RunContext, type Target } from './target.ts';

const API_PROXY = fileURLToPath(new URL('api-proxy.js', import.meta.url));
/** Ignition gives up on a request after 10 s, so this outlasts one. */
const ETCD_PAUSE_MS = 14_000;

/** Two replicas with the Role that the chart ships. Only on a `KubeNode` do pods render. */
export async function kubernetesTarget(
  api: ApiServer | KubeNode,
  context: RunContext,
): Promise<Target & { namespace: string }> {
  const node = 'command' in api ? api : undefined;
  const namespace = await api.createNamespace();
  const account = await api.createAccount(namespace, Object.values(SHIPPED_RULES).flat());
  const secrets = api.admin.resource('secrets', namespace);
  const pods = node && (await podRenders(node, namespace));
  const ours = new Set((await secrets.list()).map(({ metadata }) => metadata.name));
  const credentials = await newCredentials(context.whenDone);
  const tokens = new Map<string, string>();

  async function startProxied() {
    const port = await freePort();
    const ends = [`${port}`, new URL(api.url).hostname, `${api.port}`];
    const startProxy = () =>
      new Child([process.execPath, API_PROXY, ...ends], { wrapper: node?.command });
    let proxy = startProxy();
    context.whenDone(() => proxy.kill());
    const options = {
      flags: ['--namespace', namespace],
      credentials,
      env: { KUBECONFIG: await api.kubeconfig(account, { port }) },
      wrapper: node?.command,
      forward: node && ((own: number) => node.forward('127.0.0.1', own)),
    };
    return {
      replica: await startReplica(options, context),
      signal: (signal: NodeJS.Signals) => void proxy.kill(signal),
      restartProxy: () => proxy.kill().then(() => void (proxy = startProxy())),
    };
  }
  const proxied = await Promise.all([startProxied(), startProxied()]);
  const replicas = proxied.map(({ replica }) => replica);

  const cutWatch =
    (how: 'SIGKILL' | 'SIGSTOP'): Fault =>
    async (run, random) => {
      const { replica, signal, restartProxy } = random.pick(proxied);
      const tookEffect = await losesWatch(run, replica, () => signal(how));
      await Promise.all([
        bootSome(run, run.steady, random),
        sleep(1000 + random.below(3000)).then(restartProxy),
      ]);
      return tookEffect;
    };

  const killApiServer: Fault = async (run, random) => {
    const tookEffect = await losesWatch(run, random.pick(replicas), () => api.kill());
    await Promise.all([bootSome(run, run.steady, random), api.restart()]);
    return tookEffect;
  };

  /** Each node has a single use. They start at different times, so each step meets the pause. */
  const pauseEtcd: Fault = async (run, random) => {
    const pools = await Promise.all(
      Array.from({ length: 12 }, () => withNodeToken(run, run.steady, { maxUses: 1 })),
    );
    const retriedBefore = run.nodes.retried;
    const boots = pools.map((pool, at) =>
      sleep(at < 4 ? 0 : at * 500).then(() => run.nodes.boot(pool, random)),
    );
    await Promise.race(boots);
    const resume = api.pauseEtcd();
    await sleep(ETCD_PAUSE_MS).finally(resume);
    await Promise.all(boots);
    return run.nodes.retried > retriedBefore;
  };

  return {
    title: `Kubernetes: two replicas, ${node ? 'merges and pod renders' : 'merges'}`,
    namespace,
    replicas,
    credentials,
    heldRenders: pods?.held,
    lanes: {
      // A replica that is killed cannot give a use back, so this fault never overlaps a restart.
      processes: {
        'etcd paused': pauseEtcd,
        'clock ahead': clockAhead,
        ...(context.profile.full && { 'clock set back': clockBehind }),
      },
      api: {
        'API server killed': killApiServer,
        'watch cut': cutWatch('SIGKILL'),
        ...(context.profile.full && { 'watch silenced': cutWatch('SIGSTOP') }),
      },
    },
    async write(edit) {
      const { pool } = edit;
      const remote = edit.remote ? pods : undefined;
      const config = remote ? remote.config(edit) : ignitionFor(edit);
      const patch = secretPatch({ config: packed(config) });
      if (await secrets.patch(pool, patch).catch(ignoreStatus(404))) return;
      const token = tokens.get(pool) ?? randomUUID();
      tokens.set(pool, token);
      ours.add(pool);
      await secrets.create(nodePoolSecret(pool, config, { token, ...remote?.keys }));
    },
    token: async (pool) => tokens.get(pool) ?? '',
    async leaks(goodConfigs) {
      const found = await leaksIn(api.admin, namespace, { ours, replicas, goodConfigs });
      // Only the run creates node tokens, and spent ones are kept for a day.
      return found.filter((leak) => !leak.startsWith('Secret pilotlight-node-token-'));
    },
  };
}

/** Whether a replica notices that `inject` broke its watch. False if it restarted meanwhile. */
async function losesWatch(run: Run, replica: Replica, inject: () => unknown): Promise<boolean> {
  const server = await run.until('a watch', async () => {
    const { server } = replica;
    return (await server.metric('ign_server_watch_connected')) === 1 ? server : undefined;
  });
  await inject();
  const noticed = async () => /^ign_server_watch_connected 0/m.test(await server.metrics());
  await run.until('a watch to be lost', () => !server.child.running || noticed());
  return server.child.running;
}
