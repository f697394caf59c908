import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type { ApiServer } from '../support/api-server.ts';
import { SHIPPED_RULES } from '../support/cluster.ts';
import { ignoreStatus } from '../support/kube-admin.ts';
import type { KubeNode } from '../support/node/kube-node.ts';
import { nodePoolSecret, packed, secretPatch, tokenSecret } from '../support/token-secret.ts';
import { ignitionFor, TEMPLATE_NAME } from './configs.ts';
import { bootSome } from './faults.ts';
import { clockAhead, clockBehind } from './host-faults.ts';
import { leaksIn } from './kubernetes-leaks.ts';
import { bootAndCopy, limitedNodeToken } from './limited-tokens.ts';
import { podRenders } from './pod-renders.ts';
import { nodeOf } from './pools.ts';
import { type Replica, startReplica } from './replica.ts';
import type { Run } from './run.ts';
import {
  type Fault,
  newCredentials,
  newInventory,
  type RunContext,
  type Target,
} from './target.ts';
import { forwardPort, startProxy } from './tcp-proxies.ts';
import { teamLanes } from './team-faults.ts';
import { addTeams, TEAM_SELECTOR } from './teams.ts';

/** Ignition gives up on a request after 10 s, so this outlasts one. */
const ETCD_PAUSE_MS = 14_000;

/** Two replicas with the Role that the chart ships. Only on a `KubeNode` do pods render. */
export async function kubernetesTarget(
  api: ApiServer | KubeNode,
  context: RunContext,
): Promise<Target> {
  const node = 'command' in api ? api : undefined;
  const namespace = await api.createNamespace();
  const account = await api.createAccount(namespace, [
    ...SHIPPED_RULES.store,
    ...SHIPPED_RULES.pods,
    ...SHIPPED_RULES.ignitionPools,
  ]);
  const teams = await addTeams(api, { name: account.name, namespace });
  const teamOf = (pool: string) => teams.find(({ poolName }) => poolName === pool);
  const secrets = api.admin.resource('secrets', namespace);
  const pods = node && (await podRenders(node, namespace));
  const ours = new Set((await secrets.list()).map(({ metadata }) => metadata.name));
  const credentials = await newCredentials(context.whenDone);
  const inventory = newInventory(context.whenDone);
  const tokens = new Map<string, string>();

  /** Starts a replica whose only route to the API server is a proxy of its own. */
  async function startProxied() {
    const proxy = await startProxy(api.url, node?.command, context.whenDone);
    const options = {
      flags: ['--namespace', namespace, '--machines', inventory, TEAM_SELECTOR],
      credentials,
      env: { KUBECONFIG: await api.kubeconfig(account, { port: proxy.port }) },
      wrapper: node?.command,
      forward: node && ((own: number) => forwardPort(own, node.command, context.whenDone)),
    };
    return { replica: await startReplica(options, context), proxy };
  }
  const proxied = await Promise.all([startProxied(), startProxied()]);
  const replicas = proxied.map(({ replica }) => replica);

  const cutWatch =
    (how: 'SIGKILL' | 'SIGSTOP'): Fault =>
    async (run, random) => {
      const { replica, proxy } = random.pick(proxied);
      const tookEffect = await losesWatch(run, replica, () => proxy.signal(how));
      await Promise.all([
        bootSome(run, nodeOf(run.steady), random),
        sleep(1000 + random.below(3000)).then(proxy.restart),
      ]);
      return tookEffect;
    };

  const killApiServer: Fault = async (run, random) => {
    const tookEffect = await losesWatch(run, random.pick(replicas), () => api.kill());
    await Promise.all([bootSome(run, nodeOf(run.steady), random), api.restart()]);
    return tookEffect;
  };

  /**
   * Each node has a single use. The first four start together, and the pause begins when one has
   * booted. The others start at intervals, so that the pause meets each step of spending a use.
   */
  const pauseEtcd: Fault = async (run) => {
    const limited = await Promise.all(
      Array.from({ length: 12 }, () => limitedNodeToken(run, run.steady, 1)),
    );
    let ended = 0;
    const boots = limited.map(async (token, at) => {
      await sleep(at < 4 ? 0 : at * 500);
      await bootAndCopy(run, token, { client: at % 2 ? 'light' : 'real' });
      ended++;
    });
    await Promise.race(boots);
    const resume = api.pauseEtcd();
    await sleep(ETCD_PAUSE_MS).finally(resume);
    const someWaited = ended < limited.length;
    await Promise.all(boots);
    return someWaited;
  };

  return {
    store: 'Kubernetes',
    description: `two replicas, ${node ? 'merges and pod renders' : 'merges'}`,
    replicas,
    credentials,
    inventory,
    teams,
    heldRenders: pods?.held,
    lanes: {
      ...teamLanes(teams),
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
      const { pool, template, settings } = edit;
      const team = teamOf(pool);
      if (team) return team.write(edit);
      const remote = edit.remote ? pods : undefined;
      const config = remote ? remote.config(edit) : ignitionFor(edit);
      const data = { config: packed(config), ...(template && { [TEMPLATE_NAME]: template }) };
      const patch = secretPatch(data);
      if (await secrets.patch(pool, patch).catch(ignoreStatus(404))) return;
      const token = tokens.get(pool) ?? randomUUID();
      tokens.set(pool, token);
      ours.add(pool);
      // A pool with machines is written as by hand, and the others as HyperShift does.
      const secret = template
        ? tokenSecret(pool, { ...data, token })
        : nodePoolSecret(pool, config, { token, ...remote?.keys });
      Object.assign(secret.metadata.annotations, {
        'pilotlight.dev/check-in': settings.checkIn?.toString(),
        'pilotlight.dev/publish': settings.publish,
      });
      await secrets.create(secret);
    },
    token: async (pool) => teamOf(pool)?.readToken() ?? tokens.get(pool) ?? '',
    async leaks(written) {
      const own = leaksIn(api.admin, namespace, { ours, replicas, written });
      return (await Promise.all([own, ...teams.map((team) => team.leaks())])).flat();
    },
    async addLeaks() {
      const [teamNamespace] = teams[0].poolName.split(':');
      for (const place of [namespace, teamNamespace]) {
        await api.admin.resource('secrets', place).create({ metadata: { name: 'stray' } });
      }
      return ['Secret stray', "a team's Secret stray"];
    },
  };
}

/**
 * Whether a replica notices that `inject` broke its watch. False if it was stopped meanwhile,
 * since a replica that has a use to give back waits for the API server before it exits.
 */
async function losesWatch(run: Run, replica: Replica, inject: () => unknown): Promise<boolean> {
  const server = await run.until('a watch', async () => {
    const { server } = replica;
    return (await server.metric('ign_server_watch_connected')) === 1 ? server : undefined;
  });
  await inject();
  const noticed = async () => /^ign_server_watch_connected 0/m.test(await server.metrics());
  await run.until('a watch to be lost', () => replica.signalled.has(server) || noticed());
  return !replica.signalled.has(server);
}
