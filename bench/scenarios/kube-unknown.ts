import { randomBytes } from 'node:crypto';
import { API_SERVER_PROGRAMS } from '../../test/support/api-server.ts';
import { findPrograms } from '../../test/support/programs.ts';
import { newNamespace, startCluster } from '../cluster.ts';
import type { Fixture } from '../fixture.ts';
import { cpuMs, quantile } from '../measure.ts';
import { atMost, figure } from '../report.ts';

const MEGABYTES = Number(process.env.BENCH_MEGABYTES ?? 20);
const REQUESTS = 7;

/** Measures the API server's CPU for one unknown token, beside Secrets that are not pools. */
export async function kubeUnknown(fixture: Fixture): Promise<void> {
  if (!(await findPrograms(...API_SERVER_PROGRAMS))) return;
  const api = await startCluster(fixture);
  const { secrets, store } = await newNamespace(api);
  const server = await fixture.launch(...store).listening();
  const data = { value: randomBytes(1_000_000).toString('base64') };
  const medians = [];
  let stored = 0;
  for (const megabytes of [MEGABYTES, MEGABYTES * 10]) {
    while (stored < megabytes) await secrets.create({ metadata: { name: `s${stored++}` }, data });
    const costs = [];
    let refused = 0;
    while (costs.length < REQUESTS) {
      const before = cpuMs(api.child);
      if ((await server.fetch(crypto.randomUUID())).status === 401) refused++;
      costs.push(cpuMs(api.child) - before);
    }
    medians.push(quantile(costs));
    figure(`API server CPU, ${megabytes} MB of other Secrets`, quantile(costs), 'ms');
    figure(`Answered 401, of ${REQUESTS}`, refused);
  }
  atMost(2, 'API server CPU, one against the other', medians[1] / medians[0], '×');
}
