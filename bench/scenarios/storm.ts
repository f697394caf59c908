import type { Child } from '../../test/support/child.ts';
import type { ServerProcess } from '../../test/support/server-process.ts';
import { startNginx } from '../baselines.ts';
import { CHECK_IN_ENV } from '../check-in.ts';
import type { FetchRequest, Target } from '../client.ts';
import type { Fixture } from '../fixture.ts';
import { machineRequests, nameOf, writeFleet } from '../fleet.ts';
import { idleMiB, memoryMiB, processCpuSeconds, untilIdle } from '../measure.ts';
import { workerPayload } from '../payload.ts';
import { amount, figure, marked, table } from '../report.ts';

const NODES = 5000;
const ROUNDS = Number(process.env.BENCH_STORMS ?? 2);

const KINDS = {
  nginx: { name: 'nginx' },
  shared: { name: "With the pool's token", maxMiB: 300 },
  machines: { name: 'As machines with check-in', maxRatio: 2.5, maxMiB: 400 },
  checkIns: { name: 'Their check-ins', maxMiB: 400 },
};
type Kind = keyof typeof KINDS;

interface Burst {
  cpuMs: number;
  seconds: number;
  retries: number;
  peakMiB: number;
}

/** All nodes connect at once: to nginx, with one token, and as machines that then check in. */
export async function storm(fixture: Fixture): Promise<void> {
  const payload = workerPayload();
  fixture.write('shared/worker/a.ign', payload);
  writeFleet(fixture, 'machines', payload, NODES);
  fixture.write('machines/worker/pool.yaml', 'checkIn: true\n');
  const start = async (folder: string) => {
    const server = await fixture.launch(folder, CHECK_IN_ENV).listening();
    await server.until('worker');
    return server;
  };
  const credentials = Array<string>(NODES);
  const first = await start('machines');
  const asMachines = await machineRequests(first, payload, credentials);
  await first.stop();

  // A slow client would time out and repeat handshakes, which must not count against nginx.
  const staticFile = { token: 'unused', body: asMachines[0].body, timeoutMs: 0 };
  fixture.write('www/ignition', staticFile.body);
  const nginx = await startNginx(fixture, staticFile);

  const bursts: Record<Kind, Burst[]> = { nginx: [], shared: [], machines: [], checkIns: [] };
  const measure = async (kind: Kind, server: ServerProcess, requests: FetchRequest[]) =>
    bursts[kind].push(await burst(server.child, fixture.target(server.urls.nodes), requests));
  let servers: ServerProcess[] = [];
  for (let round = 0; round < ROUNDS; round++) {
    // Each round has new servers, so it pays for compiling the code and for indexing the payload.
    await Promise.all(servers.map((server) => server.stop()));
    const [shared, fleet] = (servers = [await start('shared'), await start('machines')]);
    await untilIdle(fleet.child);
    const withPoolToken = { token: await shared.token('worker'), body: payload };
    await measure('shared', shared, Array(NODES).fill(withPoolToken));
    bursts.nginx.push(await burst(nginx.child, nginx.target, Array(NODES).fill(staticFile)));
    await measure('machines', fleet, asMachines);
    const checkIn = { method: 'POST', path: '/check-in', body: Buffer.alloc(0) } as const;
    await measure(
      'checkIns',
      fleet,
      credentials.map((token) => ({ ...checkIn, token })),
    );
    expectAllBooted(fleet);
  }

  report(bursts);
  const [shared, fleet] = await idleMiB(...servers.map(({ child }) => child));
  figure("RSS when idle again, with the pool's token", shared, 'MiB');
  figure('RSS when idle again, with machines', fleet, 'MiB');
}

/** Sends all requests at once, with Ignition's retries. Throws unless each one succeeds. */
async function burst(child: Child, target: Target, requests: FetchRequest[]): Promise<Burst> {
  const [cpuBefore, began] = [processCpuSeconds(child), performance.now()];
  const boots = await Promise.all(requests.map((request) => target.boot(request)));
  const seconds = (performance.now() - began) / 1000;
  const failed = boots.filter(({ result }) => result !== 'served');
  if (failed.length > 0) {
    throw new Error(`${failed.length} requests failed, the first as "${failed[0].result}"`);
  }
  await untilIdle(child);
  return {
    cpuMs: ((processCpuSeconds(child) - cpuBefore) * 1000) / requests.length,
    seconds,
    retries: boots.reduce((sum, { retries }) => sum + retries, 0),
    peakMiB: memoryMiB(child, 'VmHWM'),
  };
}

/** This shows that each body held its own machine's credential. */
function expectAllBooted(server: ServerProcess): void {
  const booted = new Set(server.logs('check-in').map(({ machine }) => machine));
  for (let node = 0; node < NODES; node++) {
    if (!booted.has(nameOf(node))) throw new Error(`${nameOf(node)} has not checked in`);
  }
}

function report(bursts: Record<Kind, Burst[]>): void {
  const all = (kind: Kind, field: keyof Burst) => bursts[kind].map((one) => one[field]);
  const mean = (kind: Kind, field: keyof Burst) =>
    all(kind, field).reduce((sum, value) => sum + value) / ROUNDS;
  const cell = (value: number, limit?: number, unit = '') =>
    limit ? `${marked(value, limit, unit)} (at most ${limit})` : amount(value, unit);
  const rows = (Object.keys(KINDS) as Kind[]).map((kind) => {
    const { name, maxRatio, maxMiB } = { maxRatio: undefined, maxMiB: undefined, ...KINDS[kind] };
    return [
      name,
      amount(mean(kind, 'cpuMs'), 'ms'),
      cell(mean(kind, 'cpuMs') / mean('nginx', 'cpuMs'), maxRatio),
      `${mean(kind, 'seconds').toFixed(1)} s`,
      amount(Math.max(...all(kind, 'retries'))),
      cell(Math.max(...all(kind, 'peakMiB')), maxMiB, 'MiB'),
    ];
  });
  table(['5,000 at once', 'CPU for each', 'To nginx', 'Last served', 'Retries', 'Peak RSS'], rows);
}
