// Changes of what a pool with machines serves. Each of the three pools has a lane of its own.
import { callAdmin, newNodeToken, untilServed } from './admin.ts';
import type { Identity } from './entitlement.ts';
import { bootEach } from './faults.ts';
import type { Machine } from './fleet.ts';
import { nodeOf, type Pool } from './pools.ts';
import type { Random } from './random.ts';
import type { Run } from './run.ts';
import type { Fault, Lanes } from './target.ts';
import { Timeline } from './timeline.ts';
import { until } from './until.ts';

/** A replica shares a check-in within 10 s. A killed one never does, and the canary boots again. */
const CHECK_IN_SHARED_MS = 12_000;

type Canary = Identity & Pick<Machine, 'trial'>;

const statusOf = (run: Run, { name }: Pool) => callAdmin(run, `GET /pools/${name}`);

/** The machines that never leave the pool. */
const machinesOf = (run: Run, pool: Pool) =>
  run.machines.filter((one) => one.placement.latest?.pool === pool && !run.spares.includes(one));

/** Boots a node with the pool's token, and two of its machines. */
const bootSample = (run: Run, pool: Pool, random: Random) =>
  bootEach(run, [...random.shuffled(machinesOf(run, pool)).slice(0, 2), nodeOf(pool)]);

/** Writes a version that the pool holds back, and waits for it to be the candidate. */
export async function pushCandidate(run: Run, pool: Pool) {
  const newest = async () =>
    (await callAdmin(run, `GET /pools/${pool.name}/revisions`)).revisions[0];
  const before = (await newest()).number;
  const version = await run.pools.push(pool);
  const { number: revision, digest } = await run.until('a candidate', async () => {
    const revision = await newest();
    return revision.number > before && revision;
  });
  run.pools.notePublished(digest);
  return { version, revision };
}

async function startTrial(run: Run, pool: Pool, version: number, machines: Machine[]) {
  for (const { trial } of machines) trial.allow(version);
  const body = { machines: machines.map(({ hostname }) => hostname) };
  // A trial that starts while the clock is ahead counts no check-in until that time has come.
  await run.exclusive.runExclusive('clock', () =>
    callAdmin(run, `POST /pools/${pool.name}/try`, body),
  );
  for (const machine of machines) await settleTrial(run, pool, machine);
}

async function settleTrial(run: Run, { versions }: Pool, canary: Canary) {
  const motd = versions[canary.trial.latest ?? -1];
  await untilServed(run, canary, (files) => files['/etc/motd'] === motd);
  canary.trial.settle();
}

/** Once the pool serves the version that they tried, canaries are ordinary nodes again. */
async function endTrial(run: Run, pool: Pool, canaries: Canary[]) {
  await run.pools.settle(pool);
  for (const { trial } of canaries) {
    trial.allow(undefined);
    trial.settle();
  }
}

/** Two machines and a node token try a candidate, and then everyone gets it. */
async function promote(run: Run, pool: Pool, random: Random): Promise<Canary[]> {
  const machines = random.shuffled(machinesOf(run, pool)).slice(0, 2);
  const { version, revision } = await pushCandidate(run, pool);
  await startTrial(run, pool, version, machines);
  const token = await newNodeToken(run, pool, { candidate: true });
  const canaries = [...machines, { ...token, trial: new Timeline<number | undefined>(version) }];
  await Promise.all([bootEach(run, canaries), bootSample(run, pool, random)]);

  pool.serving.allow(version);
  await run.until('a promotion', async () => {
    const { server } = random.pick(run.target.replicas);
    // The answer is 409 if an earlier call took effect, so the pool's status decides.
    await server.api(`POST /pools/${pool.name}/promote`, { revision });
    return (await server.pool(pool.name)).revision === revision;
  });
  pool.pinned = false;
  await endTrial(run, pool, canaries);
  await bootSample(run, pool, random);
  return canaries;
}

/** Makes a change, and then rolls the pool back to what served before it. */
async function rollBack<T>(run: Run, pool: Pool, change: () => Promise<T>): Promise<T> {
  const version = pool.serving.latest;
  const { revision } = await statusOf(run, pool);
  const result = await change();
  pool.serving.allow(version);
  pool.pinned = true;
  await callAdmin(run, `POST /pools/${pool.name}/rollback`, { revision });
  await run.pools.settle(pool);
  return result;
}

const promoteByHand: Fault = async (run, random) => {
  await promote(run, run.withMachines.manual, random);
  return true;
};

const rollBackPromotion: Fault = async (run, random) => {
  const pool = run.withMachines.manual;
  const canaries = await rollBack(run, pool, () => promote(run, pool, random));
  await bootEach(run, canaries);
  return true;
};

/** A pool that publishes by itself holds an edit back while it is pinned. */
const rollBackAndUnpin: Fault = async (run, random) => {
  const pool = run.withMachines.auto;
  await rollBack(run, pool, () => run.pools.push(pool).then(() => run.pools.settle(pool)));
  const { version } = await pushCandidate(run, pool);
  await bootSample(run, pool, random);
  pool.serving.allow(version);
  pool.pinned = false;
  await callAdmin(run, `DELETE /pools/${pool.name}/pin`);
  await run.pools.settle(pool);
  await bootSample(run, pool, random);
  return true;
};

const breakTemplate: Fault = async (run, random) => {
  const pool = run.withMachines.auto;
  await run.pools.push(pool, { brokenTemplate: true });
  const isRefused = async () => (await statusOf(run, pool)).failure?.stage === 'machines';
  await run.until('a template to be refused', isRefused);
  await bootSample(run, pool, random);
  await run.pools.push(pool);
  await run.pools.settle(pool);
  return true;
};

/** The candidate is held back while one of two canaries hangs, and serves once both have booted. */
const promoteByCheckIn: Fault = async (run, random) => {
  const pool = run.withMachines.booted;
  const [first, second] = run.canaries;
  const { version, revision } = await pushCandidate(run, pool);
  await startTrial(run, pool, version, run.canaries);

  async function bootUntil(canaries: Machine[], check: () => Promise<boolean>) {
    await run.until('canaries to be seen as booted', async () => {
      await bootEach(run, canaries);
      return until('a check-in to be shared', check, AbortSignal.timeout(CHECK_IN_SHARED_MS));
    });
  }
  await run.nodes.boot(second, { client: 'light', hangs: true });
  await bootUntil([first], async () => {
    const { canaries = [] } = await statusOf(run, pool);
    return canaries.some(({ state }: { state: string }) => state === 'booted');
  });
  await bootSample(run, pool, random);

  pool.serving.allow(version);
  const isPromoted = async () => (await statusOf(run, pool)).revision === revision;
  await bootUntil(run.canaries, isPromoted);
  await endTrial(run, pool, run.canaries);
  return true;
};

export const REVISION_LANES: Lanes = {
  manual: { 'promoted by hand': promoteByHand, 'promoted and rolled back': rollBackPromotion },
  auto: { 'rolled back and unpinned': rollBackAndUnpin, 'template broken': breakTemplate },
  booted: { 'promoted by check-ins': promoteByCheckIn },
};
