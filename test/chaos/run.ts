import { setTimeout as sleep } from 'node:timers/promises';
import { commonLanes } from './faults.ts';
import { Nodes } from './nodes.ts';
import { type Pool, Pools } from './pools.ts';
import { Random } from './random.ts';
import { countRenders, type RenderHistory } from './renders.ts';
import type { Report } from './report.ts';
import type { Fault, RunContext, Target } from './target.ts';
import { until } from './until.ts';

const TRIES_PER_FAULT = 10;
const MAX_PAUSE_MS = { short: 1000, full: 15_000 };
/** This is long enough for a new leader to take over and clean up, even on a busy machine. */
const CLEAN_UP_MS = 120_000;

export interface Run {
  context: RunContext;
  target: Target;
  pools: Pools;
  nodes: Nodes;
  /** The pools whose configs and tokens change. */
  edited: Pool[];
  /** A pool whose config stays. */
  steady: Pool;
  /** A pool whose payload exceeds the kernel's buffers, so a download can stall in mid-body. */
  large: Pool;
  corrupted: RenderHistory['corrupted'];
  /** How often each fault has taken effect. */
  injected: Record<string, number>;
  until<T>(what: string, check: () => T | Promise<T>): Promise<NonNullable<T>>;
}

/** Resolves once every replica serves the first pools. */
export async function prepare(target: Target, context: RunContext): Promise<Run> {
  const pools = new Pools(target, context.deadline);
  const [steady, large, ...edited] = await Promise.all([
    pools.add('steady'),
    pools.add('large', { padding: 'x'.repeat(12_000_000) }),
    pools.add('web'),
    pools.add('db', { remote: target.heldRenders !== undefined }),
  ]);
  for (const pool of pools.all.values()) await pools.settle(pool);
  return {
    ...{ context, target, pools, edited, steady, large, corrupted: [], injected: {} },
    nodes: new Nodes(target, context.deadline),
    until: (what, check) => until(what, check, context.deadline),
  };
}

/** Injects the faults of every lane, and boots nodes until they are over. */
export async function injectFaults(run: Run): Promise<void> {
  const { profile, deadline } = run.context;
  const lanes = commonLanes(run.target);
  for (const [name, faults] of Object.entries(run.target.lanes)) {
    lanes[name] = { ...lanes[name], ...faults };
  }
  let over = false;
  const faults = Promise.all(
    Object.entries(lanes).map(([name, lane]) => runLane(run, lane, new Random(profile.seed, name))),
  ).finally(() => (over = true));

  async function bootNodes() {
    const { nodes, steady, edited } = run;
    const random = new Random(profile.seed, 'nodes');
    while (!deadline.aborted && !(over && nodes.started >= profile.minNodes)) {
      if (nodes.booting < profile.maxNodesAtOnce) {
        void nodes.boot(random.pick([steady, ...edited]), random);
      }
      await sleep(profile.nodeEveryMs);
    }
  }
  await Promise.all([faults, bootNodes()]);
}

async function runLane(run: Run, lane: Record<string, Fault>, random: Random) {
  const { rounds, full } = run.context.profile;
  for (const name of Object.keys(lane)) run.injected[name] = 0;
  for (let round = 0; round < rounds; round++) {
    for (const [name, fault] of random.shuffled(Object.entries(lane))) {
      for (let tries = 0; tries < TRIES_PER_FAULT && run.injected[name] <= round; tries++) {
        await sleep(random.below(MAX_PAUSE_MS[full ? 'full' : 'short']));
        if (await fault(run, random)) run.injected[name]++;
      }
    }
  }
}

/** Waits for the last nodes and for the servers to clean up, and then counts. */
export async function collectReport(run: Run, cleanUpMs = CLEAN_UP_MS): Promise<Report> {
  const { target, nodes, pools, corrupted, injected } = run;
  await nodes.allDone();
  const dead = target.replicas.find(({ server }) => !server.child.running);
  if (dead) throw new Error(`a replica died:\n${dead.server.child.lastLines}`);

  const leaks = () => target.leaks(pools.goodConfigs);
  const isClean = async () => (await leaks()).length === 0;
  await until('clean-up', isClean, AbortSignal.timeout(cleanUpMs)).catch(() => undefined);
  const logs = target.replicas.flatMap(({ processes }) => processes.map((server) => server.logs()));
  const { publishedAt } = pools;
  const { renders, redone, duplicates } = countRenders({ logs, publishedAt, corrupted });
  return {
    injected,
    seen: {
      nodes: nodes.started,
      'nodes that had to retry': nodes.retried,
      'bodies cut by kill -9': nodes.cutByKill,
      renders,
      'renders lost and redone': redone,
      'renders past their deadline': logs.flat().filter(({ code }) => code === 'Timeout').length,
    },
    failedStarts: target.replicas.flatMap(({ failedStarts }) => failedStarts),
    harm: {
      'failed boots': nodes.failed,
      'wrong payloads': nodes.wrong,
      'duplicate renders': duplicates,
      'leaked objects': await leaks(),
    },
  };
}
