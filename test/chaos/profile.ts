import { randomInt } from 'node:crypto';

export interface Profile {
  seed: number;
  /** Whether to run a kubelet, and the faults that take effect only after a timeout. */
  full: boolean;
  /** How often each fault must take effect. */
  rounds: number;
  /** Nodes keep booting until the faults are over and at least this many have started. */
  minNodes: number;
  nodeEveryMs: number;
  maxNodesAtOnce: number;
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
  minNodes: 50,
  nodeEveryMs: 500,
  maxNodesAtOnce: 10,
  renderTimeout: '5m',
  hangMs: 2000,
  deadlineMs: 10 * 60_000,
};

const FULL: Profile = {
  seed: Number(CHAOS_SEED ?? randomInt(1_000_000)),
  full: true,
  rounds: 3,
  minNodes: 1000,
  nodeEveryMs: 150,
  maxNodesAtOnce: 100,
  renderTimeout: '40s',
  hangMs: 45_000,
  deadlineMs: 30 * 60_000,
};

export const PROFILE = CHAOS === 'full' ? FULL : SHORT;
