import { API_SERVER_PROGRAMS, type ApiServer } from '../../test/support/api-server.ts';
import { findPrograms } from '../../test/support/programs.ts';
import { nodePoolSecret } from '../../test/support/token-secret.ts';
import { inParallel } from '../client.ts';
import { newNamespace, startCluster } from '../cluster.ts';
import type { Fixture } from '../fixture.ts';
import { cpuMs } from '../measure.ts';
import { payloadOf } from '../payload.ts';
import { atMost, figure } from '../report.ts';

const POOLS = Number(process.env.BENCH_POOLS ?? 100);

/** Measures the API server's CPU while every pool is rendered, and then read after a restart. */
export async function kubePools(fixture: Fixture): Promise<void> {
  if (!(await findPrograms(...API_SERVER_PROGRAMS))) return;
  const api = await startCluster(fixture);
  // An API server that has just started is still busy with work of its own.
  await costOf(fixture, api, 5);
  const costs = [];
  for (const pools of [POOLS, POOLS * 10]) {
    costs.push(await costOf(fixture, api, pools));
    figure(`API server CPU, ${pools} pools`, costs[costs.length - 1], 'ms');
  }
  atMost(12, 'API server CPU, one against the other', costs[1] / costs[0], '×');
}

async function costOf(fixture: Fixture, api: ApiServer, pools: number): Promise<number> {
  const { secrets, store } = await newNamespace(api);
  const requests = Array.from({ length: pools }, (_, pool) => ({
    token: crypto.randomUUID(),
    body: payloadOf({ '/etc/pool': `${pool}` }),
  }));
  await inParallel(pools, 8, async (pool) => {
    const { token, body } = requests[pool];
    await secrets.create(nodePoolSecret(`p${pool}`, `${body}`, { token }));
  });

  const before = cpuMs(api.child);
  const first = await fixture.launch(...store).listening();
  await inParallel(pools, 1, (pool) => first.until(`p${pool}`));
  await first.stop();
  const second = await fixture.launch(...store).listening();
  const target = fixture.target(second.urls.nodes);
  await inParallel(pools, 8, async (pool) => {
    let result = await target.fetch(requests[pool]);
    while (result === 'retry') result = await target.fetch(requests[pool]);
    if (result !== 'served') throw new Error(`the fetch of p${pool} ended as "${result}"`);
  });
  await second.stop();
  return cpuMs(api.child) - before;
}
