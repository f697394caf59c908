import { setTimeout as sleep } from 'node:timers/promises';
import { KeyedMutex } from '../../src/base/keyed-mutex.ts';
import { paddingOf } from './configs.ts';
import { commonLanes } from './faults.ts';
import { Fleet, type Machine } from './fleet.ts';
import { INVENTORY_FAULTS } from './inventory-faults.ts';
import { Nodes } from './nodes.ts';
import { type Pool, Pools } from './pools.ts';
import { Random } from './random.ts';
import { countRenders, countRenderTimeouts, logsOf, type RenderHistory } from './renders.ts';
import type { Report } from './report.ts';
import { REVISION_LANES } from './revision-faults.ts';
import type { Fault, Lanes, RunContext, Target } from './target.ts';
import { Traffic } from './traffic.ts';
import { until } from './until.ts';

const TRIES_PER_FAULT = 10;
/** Faults cost much CPU, so a lane that has had its rounds pauses this many times as long. */
const LATE_PAUSE_FACTOR = 8;
/** This is long enough for a new leader to take over and clean up, even on a busy machine. */
const CLEAN_UP_MS = 120_000;

export interface Run {
  context: RunContext;
  target: Target;
  pools: Pools;
  fleet: Fleet;
  nodes: Nodes;
  /** The pools whose configs and tokens change. */
  edited: Pool[];
  /** A pool whose config stays. */
  steady: Pool;
  /** A pool whose payload exceeds the kernel's buffers, so a download can stall in mid-body. */
  large: Pool;
  /** The pools with a template and a small payload, by their `publish`. All but `auto` check in. */
  withMachines: Record<'auto' | 'manual' | 'booted', Pool>;
  /** The machines that boot all the time. */
  machines: Machine[];
  /** Those among `machines` that move between pools and leave the inventory. */
  spares: Machine[];
  /** Two more machines of the pool `booted`, which boot only when a fault says so. */
  canaries: Machine[];
  corrupted: RenderHistory['corrupted'];
  /** How often each fault has taken effect. */
  injected: Record<string, number>;
  /** Keeps apart the steps of different lanes that must not overlap. */
  exclusive: KeyedMutex;
  /** Counts calls to the admin API, so that each goes to the next replica. */
  adminCalls: number;
  until<T>(what: string, check: () => T | Promise<T>): Promise<NonNullable<T>>;
}

/** Resolves once every replica serves the first pools, and every machine has a token. */
export async function prepare(target: Target, context: RunContext): Promise<Run> {
  const pools = new Pools(target, context.deadline);
  const padding = paddingOf(10_000);
  const small = { padding, hasTemplate: true };
  const [steady, large, auto, manual, booted, ...edited] = await Promise.all([
    pools.add('steady'),
    pools.add('large', { padding: 'x'.repeat(12_000_000) }),
    pools.add('auto', small),
    pools.add('manual', { ...small, settings: { checkIn: true, publish: 'manual' } }),
    pools.add('booted', { ...small, settings: { checkIn: true, publish: 'booted' } }),
    pools.add('web'),
    pools.add('db', { remote: target.heldRenders !== undefined }),
  ]);
  await Promise.all(target.teams.map(({ poolName }) => pools.add(poolName, { padding })));
  for (const pool of pools.all.values()) await pools.settle(pool);
  const run: Run = {
    context,
    target,
    pools,
    edited,
    steady,
    large,
    withMachines: { auto, manual, booted },
    machines: [],
    spares: [],
    canaries: [],
    corrupted: [],
    injected: {},
    adminCalls: 0,
    fleet: new Fleet(target.inventory),
    nodes: new Nodes(target, context.deadline),
    exclusive: new KeyedMutex(),
    until: (what, check) => until(what, check, context.deadline),
  };

  const { machinesPerPool } = context.profile;
  const [canaries, spares, ...others] = await Promise.all([
    run.fleet.add(run, booted, 'canary', 2),
    run.fleet.add(run, auto, 'spare', 2),
    ...[auto, manual, booted].map((pool) => run.fleet.add(run, pool, pool.name, machinesPerPool)),
  ]);
  return Object.assign(run, { canaries, spares, machines: [...spares, ...others.flat()] });
}

/** Injects the faults of every lane and boots nodes, until there have been enough of both. */
export async function injectFaults(run: Run): Promise<void> {
  const lanes: Lanes = { ...commonLanes(run.target), ...REVISION_LANES };
  lanes.inventory = INVENTORY_FAULTS;
  for (const [name, faults] of Object.entries(run.target.lanes)) {
    lanes[name] = { ...lanes[name], ...faults };
  }
  for (const name of Object.values(lanes).flatMap(Object.keys)) run.injected[name] = 0;

  const traffic = [new Traffic(run, 'real'), new Traffic(run, 'light')];
  const hasEnoughNodes = () => traffic.every(({ hasMetQuota }) => hasMetQuota);
  let over = false;
  const faults = Promise.all(
    Object.entries(lanes).map(([name, lane]) => runLane(run, name, lane, hasEnoughNodes)),
  ).finally(() => (over = true));
  await Promise.all([faults, ...traffic.map((one) => one.flow(() => over))]);
}

/**
 * Runs a lane's faults in random order, round after round. A round beyond those that the profile
 * requires is late: it only keeps faults coming until there have been enough nodes.
 */
async function runLane(
  run: Run,
  laneName: string,
  lane: Record<string, Fault>,
  hasEnoughNodes: () => boolean,
) {
  const { seed, rounds, maxPauseMs } = run.context.profile;
  const random = new Random(seed, laneName);
  for (let round = 0; ; round++) {
    for (const [name, fault] of random.shuffled(Object.entries(lane))) {
      for (let tries = 0; tries < TRIES_PER_FAULT; tries++) {
        const isLate = round >= rounds;
        const pauseMs = random.below(maxPauseMs);
        for (let left = isLate ? LATE_PAUSE_FACTOR : 1; left > 0; left--) {
          if (isLate && hasEnoughNodes()) return;
          await sleep(pauseMs, undefined, { signal: run.context.deadline });
        }
        // A fault draws as often as its timing requires, which must not shift the lane's draws.
        if (!(await fault(run, new Random(seed, `${name} ${round} ${tries}`)))) continue;
        run.injected[name]++;
        break;
      }
    }
  }
}

/** Waits for the last nodes and for the servers to clean up, and then counts. */
export async function collectReport(run: Run, cleanUpMs = CLEAN_UP_MS): Promise<Report> {
  const { target, nodes, pools, fleet, corrupted, injected } = run;
  await nodes.allDone();
  const dead = target.replicas.find(({ server }) => !server.child.running);
  if (dead) throw new Error(`a replica died:\n${dead.server.child.lastLines}`);

  const { payloads, templates } = pools.written;
  const leaks = () => target.leaks({ payloads, blobs: payloads + templates + fleet.versions });
  const isClean = async () => (await leaks()).length === 0;
  await until('clean-up', isClean, AbortSignal.timeout(cleanUpMs)).catch(() => undefined);
  const history = { logs: logsOf(target), publishedAt: pools.publishedAt, corrupted };
  const { renders, redone, duplicates } = countRenders(history);
  const failedStarts = target.replicas.flatMap(({ failedStarts }) => failedStarts);
  return {
    injected,
    failedStarts,
    seen: {
      ...nodes.tally.seen,
      renders,
      'renders lost and redone': redone,
      'renders past their deadline': countRenderTimeouts(target),
      'starts given up': failedStarts.length,
    },
    harm: { ...nodes.tally.harm, 'duplicate renders': duplicates, 'leaked objects': await leaks() },
  };
}
