import { API_SERVER_PROGRAMS } from '../../test/support/api-server.ts';
import { findPrograms } from '../../test/support/programs.ts';
import { nodePoolSecret } from '../../test/support/token-secret.ts';
import { newNamespace, startCluster } from '../cluster.ts';
import type { Fixture } from '../fixture.ts';
import { idleMiB, startUpMs } from '../measure.ts';
import { workerPayload } from '../payload.ts';
import { atMost, figure } from '../report.ts';

const POOLS = 12;

type Pools = { name: string; body: Buffer }[];
type Store = Parameters<Fixture['launch']>;

/** Measures idle memory and start-up time on each store. Each pool has a different payload. */
export async function idle(fixture: Fixture): Promise<void> {
  const pools = Array.from({ length: POOLS }, (_, index) => `pool-${index}`).map((name) => ({
    name,
    body: workerPayload(name),
  }));
  for (const { name, body } of pools) fixture.write(`pools/${name}/a.ign`, body);
  await measure(fixture, 'Directory', 90, pools, ['pools']);
  if (await findPrograms(...API_SERVER_PROGRAMS)) {
    await measure(fixture, 'Kubernetes', 110, pools, await fillNamespace(fixture, pools));
  }
}

async function measure(
  fixture: Fixture,
  kind: string,
  limitMiB: number,
  pools: Pools,
  store: Store,
) {
  const requests = [];
  for (const phase of ['rendering', 'a restart']) {
    const server = await fixture.launch(...store).listening();
    for (const { name, body } of pools) {
      await server.until(name);
      requests.unshift({ token: await server.token(name), body });
      await fixture.target(server.urls.nodes).fetchMany(1, () => requests[0]);
    }
    await server.metrics();
    atMost(limitMiB, `${kind}: idle RSS after ${phase}`, (await idleMiB(server.child))[0], 'MiB');
    figure(`${kind}: renders`, await server.renders());
    await server.stop();
  }
  atMost(
    1500,
    `${kind}: start to first 200`,
    await startUpMs(fixture, requests[0], ...store),
    'ms',
  );
}

async function fillNamespace(fixture: Fixture, pools: Pools): Promise<Store> {
  const { secrets, store } = await newNamespace(await startCluster(fixture));
  for (const { name, body } of pools) await secrets.create(nodePoolSecret(name, `${body}`));
  return store;
}
