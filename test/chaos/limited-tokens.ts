import { callAdmin, newNodeToken } from './admin.ts';
import { describeNode, type Identity } from './entitlement.ts';
import type { Machine } from './fleet.ts';
import type { BootOptions } from './nodes.ts';
import type { Pool } from './pools.ts';
import type { Run } from './run.ts';
import type { Fault } from './target.ts';

export interface LimitedToken extends Identity {
  maxUses: number;
}

export async function limitedNodeToken(run: Run, pool: Pool, maxUses: number, hostname?: string) {
  return { ...(await newNodeToken(run, pool, { maxUses, hostname })), maxUses };
}

export async function limitedMachineToken(run: Run, machine: Machine, maxUses: number) {
  const { token } = await callAdmin(run, `POST /machines/${machine.hostname}/tokens`, { maxUses });
  return { ...machine, token, maxUses };
}

/**
 * Boots the node that a token was made for. Then more copies of its user data than there are uses
 * left ask at once. A check-in ends the token, so in a pool that has one, no copy may be served.
 */
export async function bootAndCopy(run: Run, token: LimitedToken, options: BootOptions) {
  const progress = await run.nodes.boot(token, options);
  run.nodes.tally.count('fetches with limited tokens');
  const usesLeft = { unconfigured: token.maxUses, configured: token.maxUses - 1, 'checked in': 0 };
  await raceCopies(run, token, usesLeft[progress]);
}

/** Resolves to how many copies were served. */
async function raceCopies({ nodes }: Run, token: LimitedToken, usesLeft: number) {
  const copies = Array.from({ length: usesLeft + 1 }, () => nodes.tryCopy(token));
  const served = (await Promise.all(copies)).filter(Boolean).length;
  if (served > usesLeft) {
    const line = `${describeNode(token)} had ${usesLeft} uses left, and ${served} were served`;
    nodes.tally.harm['uses beyond a limit'].push(line);
  }
  return served;
}

/** Single-use tokens, of both kinds, each boot their node and no other. */
export const spendSingleUses: Fault = async (run, random) => {
  const tokens = await Promise.all([
    limitedNodeToken(run, run.steady, 1),
    limitedNodeToken(run, run.withMachines.manual, 1),
    limitedMachineToken(run, random.pick(run.machines), 1),
  ]);
  await Promise.all(tokens.map((token) => bootAndCopy(run, token, { client: 'light' })));
  return (await raceCopies(run, await limitedNodeToken(run, run.steady, 3), 3)) > 0;
};
