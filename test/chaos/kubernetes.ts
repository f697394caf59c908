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
import { leaksIn } from './kubernetes-leaks.ts';
import { podRenders } from './pod-renders.ts';
import { type Replica, startReplica } from './replica.ts';
import type { Run } from './run.ts';
import { type Fault, newCredentials, type Setting, type Target } from './target.ts';

const WIRE = fileURLToPath(new URL('wire.js', import.meta.url));

/** Two replicas with the Role that the chart ships. Only on a `KubeNode` do pods render. */
export async function kubernetesTarget(
  api: ApiServer | KubeNode,
  setting: Setting,
): Promise<Target & { namespace: string }> {
  const node = 'command' in api ? api : undefined;
  const namespace = await api.createNamespace();
  const account = await api.createAccount(namespace, Object.values(SHIPPED_RULES).flat());
  const secrets = api.admin.resource('secrets', namespace);
  const pods = node && (await podRenders(node, namespace));
  const ours = new Set((await secrets.list()).map(({ metadata }) => metadata.name));
  const credentials = await newCredentials(setting.whenDone);
  const tokens = new Map<string, string>();

  async function startWired() {
    const port = await freePort();
    const ends = [`${port}`, new URL(api.url).hostname, `${api.port}`];
    const lay = () => new Child([process.execPath, WIRE, ...ends], { wrapper: node?.command });
    let wire = lay();
    setting.whenDone(() => wire.kill());
    const options = {
      flags: ['--namespace', namespace],
      credentials,
      env: { KUBECONFIG: await api.kubeconfig(account, { port }) },
      wrapper: node?.command,
      forward: node && ((own: number) => node.forward('127.0.0.1', own)),
    };
    return {
      replica: await startReplica(options, setting),
      signal: (signal: NodeJS.Signals) => void wire.kill(signal),
      mend: () => wire.kill().then(() => void (wire = lay())),
    };
  }
  const wired = await Promise.all([startWired(), startWired()]);
  const replicas = wired.map(({ replica }) => replica);

  const cutWatch =
    (how: 'SIGKILL' | 'SIGSTOP'): Fault =>
    async (run, dice) => {
      const { replica, signal, mend } = dice.pick(wired);
      const bit = await losesWatch(run, replica, () => signal(how));
      await Promise.all([
        bootSome(run, run.steady, dice),
        sleep(1000 + dice.below(3000)).then(mend),
      ]);
      return bit;
    };

  const killApiServer: Fault = async (run, dice) => {
    const bit = await losesWatch(run, dice.pick(replicas), () => api.kill());
    await Promise.all([bootSome(run, run.steady, dice), api.restart()]);
    return bit;
  };

  return {
    title: `Kubernetes: two replicas, ${node ? 'merges and pod renders' : 'merges'}`,
    namespace,
    replicas,
    credentials,
    heldRenders: pods?.held,
    lanes: {
      api: {
        'API server killed': killApiServer,
        'watch cut': cutWatch('SIGKILL'),
        ...(setting.profile.full && { 'watch silenced': cutWatch('SIGSTOP') }),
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
    leaks: (goodConfigs) => leaksIn(api.admin, namespace, { ours, replicas, goodConfigs }),
  };
}

/** Whether a replica that was watching has noticed `strike`. One that restarted proves nothing. */
async function losesWatch(run: Run, replica: Replica, strike: () => unknown): Promise<boolean> {
  const server = await run.until('a watch', async () => {
    const { server } = replica;
    return (await server.metric('ign_server_watch_connected')) === 1 ? server : undefined;
  });
  await strike();
  const noticed = async () => /^ign_server_watch_connected 0/m.test(await server.metrics());
  await run.until('a watch to be lost', () => !server.child.running || noticed());
  return server.child.running;
}
