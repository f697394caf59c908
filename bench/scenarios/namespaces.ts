import { setTimeout as sleep } from 'node:timers/promises';
import { API_SERVER_PROGRAMS, type ApiServer } from '../../test/support/api-server.ts';
import { filesIn } from '../../test/support/configs.ts';
import {
  IGNITION_POOLS,
  ignitionPool,
  installIgnitionPoolCrd,
} from '../../test/support/ignition-pool-crd.ts';
import type { ApiRequest } from '../../test/support/kube-audit.ts';
import { findPrograms } from '../../test/support/programs.ts';
import { allowSelector, OWN_NAMESPACE_RULES } from '../../test/support/selector-rights.ts';
import type { ServerProcess } from '../../test/support/server-process.ts';
import { dataOf } from '../../test/support/token-secret.ts';
import { inParallel } from '../client.ts';
import { startCluster } from '../cluster.ts';
import type { Fixture } from '../fixture.ts';
import { idleMiB, memoryMiB, processCpuSeconds } from '../measure.ts';
import { atMost, figure } from '../report.ts';

const FEW = Number(process.env.BENCH_NAMESPACES ?? 30);
const POOLS = ['web', 'db'];
const IDLE_WINDOW_SECONDS = 40;
const POLL_MS = 250;

type Figures = Awaited<ReturnType<typeof measure>>;
interface Status {
  status?: { conditions?: { type: string; status: string }[] };
}

const ROWS: [name: keyof Figures, label: string, unit: string, digits: number][] = [
  ['firstSeconds', 'First start, until every pool is `Ready`', ' s', 1],
  ['firstCpuSeconds', 'CPU for that', ' s', 1],
  ['restartSeconds', 'Restart, until every input has been read', ' s', 1],
  ['restartCpuSeconds', 'CPU for that', ' s', 1],
  ['firstMiB', 'Idle RSS after the first start', ' MiB', 0],
  ['restartMiB', 'Idle RSS after a restart', ' MiB', 0],
  ['watches', 'Open watches of one replica', '', 0],
  ['perSecond', 'Idle API requests a second, of two replicas', '', 2],
];

/** Measures a server with the IgnitionPools of some namespaces, and of ten times as many. */
export async function namespaces(fixture: Fixture): Promise<void> {
  if (!(await findPrograms(...API_SERVER_PROGRAMS))) return;
  const [few, many] = [await measure(fixture, FEW), await measure(fixture, FEW * 10)];

  console.log(`| Measure | ${FEW} namespaces | ${FEW * 10} namespaces |\n| --- | --- | --- |`);
  for (const [name, label, unit, digits] of ROWS) {
    const cells = [few, many].map((figures) => figures[name].toFixed(digits) + unit);
    console.log(`| ${label} | ${cells.join(' | ')} |`);
  }
  const ratio = (name: keyof Figures) => many[name] / few[name];
  const each = (name: keyof Figures) => (many[name] - few[name]) / (FEW * 9);
  atMost(10, 'First start, one against the other', ratio('firstSeconds'), '×');
  atMost(10, 'Restart, one against the other', ratio('restartSeconds'), '×');
  atMost(0.3, 'A further namespace, after the first start', each('firstMiB'), 'MiB');
  atMost(0.3, 'A further namespace, after a restart', each('restartMiB'), 'MiB');
  atMost(2, 'Idle API requests', Math.max(few.perSecond, many.perSecond), '/s');
  figure('Renewals of watches among them', many.renewalsPerSecond, '/s');
  atMost(0, 'Renders after a restart', few.renders + many.renders);
}

/** Each size has an API server of its own, since the watch on IgnitionPools is cluster-wide. */
async function measure(fixture: Fixture, count: number) {
  const api = await startCluster(fixture);
  const namespace = await api.createNamespace();
  const account = await api.createAccount(namespace, OWN_NAMESPACE_RULES);
  await installIgnitionPoolCrd(api);
  const addNamespace = await allowSelector(api, account, { bench: 'team' });
  await inParallel(count, 8, async (number) => {
    await addNamespace(`team-${number}`);
    await addPools(api, `team-${number}`);
  });
  const args = ['--namespace', namespace, '--namespace-selector', 'bench=team'];
  const env = { KUBECONFIG: await api.kubeconfig(account) };

  async function start(isDone: (server: ServerProcess) => Promise<boolean>) {
    const began = performance.now();
    const server = await fixture.launch(args, env).listening();
    while (!(await isDone(server))) await sleep(POLL_MS);
    const seconds = (performance.now() - began) / 1000;
    return { server, seconds, cpuSeconds: processCpuSeconds(server.child) };
  }
  const pools = count * POOLS.length;

  const first = await start(async (server) => (await areReady(server, pools)) && haveReady(api));
  const [firstMiB] = await idleMiB(first.server.child);
  await first.server.stop();

  const requests = () => api.requests({ user: account.user });
  const before = (await requests()).length;
  const second = await start((server) => areReady(server, pools));
  const beforeFollower = (await requests()).length;
  const follower = await start((server) => areReady(server, pools));
  await idleMiB(second.server.child);
  const settled = (await requests()).length;
  await sleep(IDLE_WINDOW_SECONDS * 1000);
  const all = await requests();
  const restartMiB = memoryMiB(second.server.child, 'VmRSS');
  await inParallel(count, 8, (number) => checkPayloads(api, second.server, `team-${number}`));
  const renders = await second.server.renders();
  await Promise.all([second.server.stop(), follower.server.stop()]);
  await api.stop();

  // The replicas share an account. The leader's renewals replace the follower's, at the same rates.
  const renewals = renewalRates(all.slice(before, beforeFollower));
  const ofBoth = [...renewals, ...renewalRates(all.slice(beforeFollower))];
  const renewalsPerSecond = ofBoth.reduce((sum, rate) => sum + rate, 0);
  const others = all.slice(settled).filter(({ verb }) => verb !== 'watch');
  return {
    ...{ firstSeconds: first.seconds, firstCpuSeconds: first.cpuSeconds, firstMiB },
    ...{ restartSeconds: second.seconds, restartCpuSeconds: second.cpuSeconds, restartMiB },
    ...{ renders, watches: renewals.length, renewalsPerSecond },
    perSecond: others.length / IDLE_WINDOW_SECONDS + renewalsPerSecond,
  };
}

const butane = (path: string, text: string) =>
  `variant: fcos\nversion: 1.5.0\nstorage:\n  files:\n    - path: ${path}\n      contents: { inline: ${text} }\n`;

/** Each pool includes a ConfigMap and has a user-data Secret. The last includes a Secret too. */
async function addPools({ admin }: ApiServer, namespace: string): Promise<void> {
  const stringData = { 'join.bu': butane('/etc/join', crypto.randomUUID()) };
  await admin.resource('secrets', namespace).create({ metadata: { name: 'join' }, stringData });
  for (const name of POOLS) {
    const data = { 'base.bu': butane('/etc/pool', `${namespace}/${name}`) };
    await admin.resource('configmaps', namespace).create({ metadata: { name }, data });
    const include = [{ configMap: name }, ...(name === POOLS.at(-1) ? [{ secret: 'join' }] : [])];
    const spec = { include, userDataSecret: `${name}-user-data` };
    await admin.resource(IGNITION_POOLS, namespace).create(ignitionPool(name, spec));
  }
}

/** A pool is `ready` only once its inputs have been read, and match its payload. */
async function areReady(server: ServerProcess, count: number): Promise<boolean> {
  const { pools } = (await server.api('GET /pools')).json;
  return pools.filter(({ state }: { state: string }) => state === 'ready').length === count;
}

async function haveReady({ admin }: ApiServer): Promise<boolean> {
  const pools = await admin.resource<Status>(IGNITION_POOLS).list();
  return pools.every(({ status }) =>
    status?.conditions?.some((one) => one.type === 'Ready' && one.status === 'True'),
  );
}

/** Fetches each pool of a namespace with the token in its user-data Secret. */
async function checkPayloads({ admin }: ApiServer, server: ServerProcess, namespace: string) {
  for (const name of POOLS) {
    const { value } = dataOf(await admin.resource('secrets', namespace).get(`${name}-user-data`));
    const [header] = JSON.parse(value).ignition.config.merge[0].httpHeaders;
    const { status, text } = await server.fetch(header.value.replace('Bearer ', ''));
    if (status !== 200 || filesIn(text)['/etc/pool'] !== `${namespace}/${name}`) {
      throw new Error(`the fetch of ${namespace}:${name} gave ${status} and not its payload`);
    }
  }
}

/**
 * Gives each watch's renewals a second, from the length that its latest request asked for. Counting
 * them would flatter the server, because a watch may last far longer than the benchmark waits.
 */
function renewalRates(requests: ApiRequest[]): number[] {
  const rates = new Map<string, number>();
  for (const { uri } of requests.filter(({ verb }) => verb === 'watch')) {
    const [path, query] = uri.split('?');
    const params = new URLSearchParams(query);
    const watch = [path, params.get('labelSelector'), params.get('fieldSelector')].join(' ');
    rates.set(watch, 1 / Number(params.get('timeoutSeconds')));
  }
  return [...rates.values()];
}
