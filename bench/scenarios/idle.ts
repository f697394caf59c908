import { API_SERVER_PROGRAMS } from '../../test/support/api-server.ts';
import { findPrograms } from '../../test/support/programs.ts';
import { nodePoolSecret } from '../../test/support/token-secret.ts';
import { buildRelease, CURRENT } from '../../test/upgrade/release.ts';
import type { FetchRequest } from '../client.ts';
import { newNamespace, startCluster } from '../cluster.ts';
import type { Fixture } from '../fixture.ts';
import { idleMiB, quantile, startUpMs } from '../measure.ts';
import { workerPayload } from '../payload.ts';
import { amount, marked, table } from '../report.ts';

const POOLS = 12;
/** Memory differs by a few MiB between servers of one build, so each figure is a median. */
const SERVERS_PER_BUILD = 3;
const MAX_GROWTH_MIB = 5;
const MAX_START_UP_MS = 1500;

type Pools = { name: string; body: Buffer }[];
type Store = Parameters<Fixture['launch']>;

/** Compares idle memory and start-up time with the release's, on each kind of store. */
export async function idle(fixture: Fixture): Promise<void> {
  const pools = Array.from({ length: POOLS }, (_, index) => `pool-${index}`).map((name) => ({
    name,
    body: workerPayload(name),
  }));
  const rows = await compareBuilds(fixture, 'Directory', pools, async () => {
    const folder = crypto.randomUUID();
    for (const { name, body } of pools) fixture.write(`${folder}/${name}/a.ign`, body);
    return [folder];
  });
  if (await findPrograms(...API_SERVER_PROGRAMS)) {
    const api = await startCluster(fixture);
    const fillNamespace = async () => {
      const { secrets, store } = await newNamespace(api);
      for (const { name, body } of pools) await secrets.create(nodePoolSecret(name, `${body}`));
      return store;
    };
    rows.push(...(await compareBuilds(fixture, 'Kubernetes', pools, fillNamespace)));
  }
  table(['Store', 'Measure', 'Pilotlight', '0.1.0', 'Target'], rows);
}

/** Runs servers of both builds at the same time, each on a store of its own. */
async function compareBuilds(
  fixture: Fixture,
  kind: string,
  pools: Pools,
  newStore: () => Promise<Store>,
): Promise<string[][]> {
  const builds = [CURRENT, await buildRelease()];
  const stores: Store[] = [];
  while (stores.length < SERVERS_PER_BUILD * builds.length) {
    const [store, env] = await newStore();
    stores.push([store, { ...env, ...builds[stores.length % builds.length].env }]);
  }

  const rows = [];
  const requests: FetchRequest[] = [];
  for (const [phase, renders] of Object.entries({ 'rendering them all': POOLS, 'a restart': 0 })) {
    const servers = [];
    for (const [index, store] of stores.entries()) {
      const server = await fixture.launch(...store).listening();
      for (const { name, body } of pools) {
        await server.until(name);
        requests[index] = { token: await server.token(name), body };
        await fixture.target(server.urls.nodes).fetchMany(1, () => requests[index]);
      }
      if ((await server.renders()) !== renders) throw new Error(`expected ${renders} renders`);
      servers.push(server);
    }
    const memory = await idleMiB(...servers.map(({ child }) => child));
    await Promise.all(servers.map((server) => server.stop()));
    const [current, release] = builds.map((_, build) =>
      quantile(memory.filter((_, index) => index % builds.length === build)),
    );
    rows.push([
      kind,
      `Idle RSS after ${phase}`,
      marked(current, release + MAX_GROWTH_MIB, 'MiB'),
      amount(release, 'MiB'),
      `At most ${MAX_GROWTH_MIB} MiB more`,
    ]);
  }

  const currentMs = await startUpMs(fixture, requests[0], ...stores[0]);
  const releaseMs = await startUpMs(fixture, requests[1], ...stores[1]);
  const times = [marked(currentMs, MAX_START_UP_MS, 'ms'), amount(releaseMs, 'ms')];
  return [...rows, [kind, 'Process start to first 200', ...times, `At most ${MAX_START_UP_MS} ms`]];
}
