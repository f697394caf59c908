import { randomInt } from 'node:crypto';
import type { Client } from './nodes.ts';

/** The nodes of one client, on one store. */
interface Rate {
  /** Faults and nodes go on until at least this many nodes have started. */
  minNodes: number;
  perSecond: number;
  /** The rate once `minNodes` have started. The last faults end sooner on a less busy machine. */
  perSecondLater: number;
  /** Bounds the nodes that are being served at once, so that a slow machine is not swamped. */
  maxBusy: number;
}

export interface Profile {
  seed: number;
  /** Whether to run a kubelet, and the faults that take effect only after a timeout. */
  full: boolean;
  /** How often each fault must take effect, at least. */
  rounds: number;
  /** The longest pause before a fault. */
  maxPauseMs: number;
  traffic: Record<Client, Rate>;
  machinesPerPool: number;
  renderTimeout: string;
  /** How long a server goes on taking nodes after SIGTERM. */
  shutdownDelayMs: number;
  /** How long a render is made to hang. */
  hangMs: number;
  /** Whatever still waits after this long has failed. */
  deadlineMs: number;
}

function wholeNumberIn(variable: string): number | undefined {
  const text = process.env[variable];
  if (text === undefined) return undefined;
  if (!/^\d{1,15}$/.test(text)) throw new Error(`${variable} must be a whole number`);
  return Number(text);
}

export const SHORT: Profile = {
  seed: wholeNumberIn('CHAOS_SEED') ?? 1,
  full: false,
  rounds: 1,
  maxPauseMs: 1000,
  traffic: {
    real: { minNodes: 3, perSecond: 0.5, perSecondLater: 0.2, maxBusy: 1 },
    light: { minNodes: 30, perSecond: 6, perSecondLater: 3, maxBusy: 4 },
  },
  machinesPerPool: 4,
  renderTimeout: '5m',
  shutdownDelayMs: 0,
  hangMs: 2000,
  deadlineMs: 10 * 60_000,
};

const FULL: Profile = {
  seed: wholeNumberIn('CHAOS_SEED') ?? randomInt(1_000_000),
  full: true,
  rounds: 2,
  maxPauseMs: 10_000,
  traffic: {
    real: { minNodes: 1000, perSecond: 4, perSecondLater: 4, maxBusy: 3 },
    light: { minNodes: 2500, perSecond: 10, perSecondLater: 10, maxBusy: 8 },
  },
  machinesPerPool: 30,
  renderTimeout: '40s',
  shutdownDelayMs: 5000,
  hangMs: 45_000,
  deadlineMs: 30 * 60_000,
};

/** The two stores together get at least 100,000 fetches, as fast as two cores allow. */
const LONG: Profile = {
  ...FULL,
  traffic: {
    real: { minNodes: 600, perSecond: 0.8, perSecondLater: 0.8, maxBusy: 2 },
    light: { minNodes: 49_400, perSecond: 100, perSecondLater: 10, maxBusy: 16 },
  },
  deadlineMs: 60 * 60_000,
};

const PROFILES: Record<string, Profile | undefined> = { full: FULL, long: LONG };
const chosen = PROFILES[process.env.CHAOS ?? ''] ?? SHORT;

/** Returns the long run's rates, for as long as the two stores take to get this many fetches. */
function longTrafficOf(fetches: number): Profile['traffic'] {
  const { real, light } = LONG.traffic;
  const share = fetches / (2 * (real.minNodes + light.minNodes));
  const scaled = (rate: Rate) => ({ ...rate, minNodes: Math.ceil(rate.minNodes * share) });
  return { real: scaled(real), light: scaled(light) };
}

const fetches = wholeNumberIn('CHAOS_FETCHES');

export const PROFILE: Profile = {
  ...chosen,
  rounds: wholeNumberIn('CHAOS_ROUNDS') ?? chosen.rounds,
  traffic: fetches === undefined ? chosen.traffic : longTrafficOf(fetches),
};
