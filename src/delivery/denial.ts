import type { PoolIndex } from '../pools/pool-index.ts';
import type { MachineToken } from '../pools/token-records.ts';
import { bindingState, type TokenCheck } from '../tokens/binding.ts';
import type { CheckedClock } from '../tokens/clock.ts';
import { awaitsClaims, nodeTokenState } from '../tokens/node-token.ts';
import { type Decision, waiting } from './decision.ts';

/** Refuses a token that does not work, unless waiting may still cure that. */
export function denial(
  check: Exclude<TokenCheck, { state: 'live' }>,
  index: PoolIndex,
  clock: CheckedClock,
): Decision {
  if (check.state === 'unbound') return unboundDenial(check.token, index, clock);
  const { state, binding } = check;
  if (state === 'shared') return waiting(binding, 'token-shared');
  if (state === 'spent' && binding?.kind === 'node' && awaitsClaims(binding.token)) {
    return waiting(binding, 'use-pending');
  }
  if (state === 'expired' && binding) {
    const mayBeLive = bindingState(binding, clock.earliest()) === 'live';
    if (mayBeLive) return waiting(binding, 'clock-in-doubt');
  }
  return { outcome: 'refused', binding, reason: `token-${state}` };
}

/** A machine that has left the inventory, or whose pool is gone, may come back. */
function unboundDenial(token: MachineToken, index: PoolIndex, clock: CheckedClock): Decision {
  const state = nodeTokenState(token, clock.earliest());
  if (state !== 'live' && !awaitsClaims(token))
    return { outcome: 'refused', reason: `token-${state}` };
  const reason = index.machines.get(token.machine) ? 'pool-missing' : 'machine-missing';
  return waiting(undefined, reason, `machine ${token.machine}`);
}
