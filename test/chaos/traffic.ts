// The nodes that boot all the time, whatever fault is under way.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Machine } from './fleet.ts';
import { bootAndCopy, limitedMachineToken, limitedNodeToken } from './limited-tokens.ts';
import type { BootOptions, Client } from './nodes.ts';
import { nodeOf, type Pool } from './pools.ts';
import { Random } from './random.ts';
import type { Run } from './run.ts';

/** A server that is killed cannot give a use back, so each of these tokens has one to spare. */
const USES = 2;
const TICK_MS = 25;
/**
 * No node starts after a tick that took longer. This process is the real clients' network too, and
 * if it falls behind, they give up on payloads that a server has sent in time.
 */
const MAX_TICK_MS = 200;
/** A node that takes longer than this is taken to be waiting, and so to cost no CPU. */
const BUSY_MS = 1000;
/** Bounds all nodes that have not ended, as a multiple of the profile's `maxBusy`. */
const MAX_WAITING_PER_BUSY = 25;

type Boot = (run: Run, random: Random, options: BootOptions) => Promise<unknown>;

/** A check-in doubles the cost of a node, so only one in four is of a pool that has it. */
function anySmallPool({ withMachines: { auto, manual, booted } }: Run, random: Random): Pool {
  return random.below(4) > 0 ? auto : random.pick([manual, booted]);
}

function anyMachine(run: Run, random: Random): Machine {
  const pool = anySmallPool(run, random);
  run.nodes.tally.count('fetches by machines');
  return random.pick(
    run.machines.filter(({ placement }) => (placement.latest?.pool ?? pool) === pool),
  );
}

const withPoolToken =
  (choose: (run: Run, random: Random) => Pool): Boot =>
  (run, random, options) => {
    const pool = choose(run, random);
    return run.nodes.boot(nodeOf(pool, random.pick(pool.tokens)), options);
  };

const asMachine: Boot = (run, random, options) => run.nodes.boot(anyMachine(run, random), options);

const fromUserDataSecret: Boot = (run, random, options) => {
  if (run.target.teams.length === 0) return asMachine(run, random, options);
  const team = random.pick(run.target.teams);
  run.nodes.tally.count('fetches from user-data Secrets');
  return run.nodes.boot(team.node(run.pools.named(team.poolName)), options);
};

const withLimitedNodeToken: Boot = async (run, random, options) => {
  const ofTeams = run.target.teams.map(({ poolName }) => run.pools.named(poolName));
  const pool = random.pick([...Object.values(run.withMachines), ...ofTeams]);
  const hostname = `node-${random.below(1_000_000)}`;
  await bootAndCopy(run, await limitedNodeToken(run, pool, USES, hostname), options);
};

const withLimitedMachineToken: Boot = async (run, random, options) => {
  await bootAndCopy(run, await limitedMachineToken(run, anyMachine(run, random), USES), options);
};

/** Each kind of node, with its share in percent. */
const MIX: [Boot, number][] = [
  [withPoolToken((run, random) => random.pick([run.steady, ...run.edited])), 4],
  [withPoolToken(anySmallPool), 34],
  [asMachine, 40],
  [fromUserDataSecret, 20],
  [withLimitedNodeToken, 1],
  [withLimitedMachineToken, 1],
];
const BOOTS = MIX.flatMap(([boot, share]) => Array<Boot>(share).fill(boot));

/** Starts one client's nodes at a steady rate, if the machine keeps up. A third ask for gzip. */
export class Traffic {
  readonly #run: Run;
  readonly #client: Client;
  #started = 0;

  constructor(run: Run, client: Client) {
    this.#run = run;
    this.#client = client;
  }

  get hasMetQuota(): boolean {
    return this.#started >= this.#run.context.profile.traffic[this.#client].minNodes;
  }

  /** Resolves once `isOver` is true and the last node has ended. */
  async flow(isOver: () => boolean): Promise<void> {
    const { profile, deadline } = this.#run.context;
    const { minNodes, perSecond, perSecondLater, maxBusy } = profile.traffic[this.#client];
    const random = new Random(profile.seed, `${this.#client} nodes`);
    /** When each node that has not ended was started. */
    const booting = new Map<Promise<unknown>, number>();
    const hasRoom = () =>
      booting.size < maxBusy * MAX_WAITING_PER_BUSY &&
      [...booting.values()].filter((at) => performance.now() - at < BUSY_MS).length < maxBusy;
    const errors: unknown[] = [];
    let [due, tickedAt] = [0, performance.now()];
    while (!deadline.aborted && !isOver()) {
      // The nodes that an outage held up start in a burst after it.
      const now = performance.now();
      const rate = this.hasMetQuota ? perSecondLater : perSecond;
      due = Math.min(due, Math.max(minNodes, this.#started + 1)) + ((now - tickedAt) / 1000) * rate;
      const isResponsive = now - tickedAt < MAX_TICK_MS;
      tickedAt = now;
      for (; isResponsive && this.#started < due && hasRoom(); this.#started++) {
        const options = { client: this.#client, gzip: random.below(3) === 0 };
        const boot: Promise<unknown> = random
          .pick(BOOTS)(this.#run, random, options)
          .catch((error) => errors.push(error))
          .finally(() => booting.delete(boot));
        booting.set(boot, performance.now());
      }
      await sleep(TICK_MS);
    }
    await Promise.all(booting.keys());
    if (errors.length > 0) throw errors[0];
  }
}
