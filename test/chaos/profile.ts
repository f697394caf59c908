import { randomInt } from 'node:crypto';

export interface Profile {
  seed: number;
  /** Whether to run a kubelet, and the faults that take as long as a timeout to be felt. */
  full: boolean;
  /** How often each fault must bite. */
  rounds: number;
  /** Nodes boot until the faults are over and there have been this many. */
  leastNodes: number;
  nodeEveryMs: number;
  mostNodesAtOnce: number;
  renderTimeout: string;
  hangMs: number;
  /** Whatever still waits after this long has failed. */
  deadlineMs: number;
}

const { CHAOS, CHAOS_SEED } = process.env;
if (CHAOS_SEED !== undefined && !/^\d{1,15}$/.test(CHAOS_SEED)) {
  throw new Error('CHAOS_SEED must be a whole number');
}

export const SHORT: Profile = {
  seed: Number(CHAOS_SEED ?? 1),
  full: false,
  rounds: 1,
  leastNodes: 50,
  nodeEveryMs: 500,
  mostNodesAtOnce: 10,
  renderTimeout: '5m',
  hangMs: 2000,
  deadlineMs: 10 * 60_000,
};

const FULL: Profile = {
  seed: Number(CHAOS_SEED ?? randomInt(1_000_000)),
  full: true,
  rounds: 3,
  leastNodes: 1000,
  nodeEveryMs: 150,
  mostNodesAtOnce: 100,
  renderTimeout: '40s',
  hangMs: 45_000,
  deadlineMs: 30 * 60_000,
};

export const PROFILE = CHAOS === 'full' ? FULL : SHORT;
