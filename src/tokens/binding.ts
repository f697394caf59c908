import type { PoolIndex, TokenBinding } from '../pools/pool-index.ts';
import type { MachineToken } from '../pools/token-records.ts';
import { previousState } from './keyring.ts';
import { nodeTokenState } from './node-token.ts';
import type { TokenState } from './token.ts';

/** Only a `live` token is served. A `shared` one is live in several pools, and served for none. */
export type TokenCheck =
  | { state: 'live'; binding: TokenBinding }
  | { state: Exclude<TokenState, 'live'> | 'shared' | 'unknown'; binding?: TokenBinding }
  /** The token's machine has left the inventory, or its pool is gone. */
  | { state: 'unbound'; token: MachineToken; binding?: undefined };

export function bindingState(binding: TokenBinding, now: number): TokenState {
  if (now >= (binding.pool.expiresAt ?? Infinity)) return 'expired';
  if (binding.kind === 'current') return 'live';
  if (binding.kind === 'node') return nodeTokenState(binding.token, now);
  return previousState(binding.token, now);
}

/** Returns the name of the token's machine, or the host name of a node token. */
export function hostnameOf(binding: TokenBinding): string | undefined {
  return binding.kind === 'node' ? (binding.machine?.name ?? binding.token.hostname) : undefined;
}

export function liveBindings(index: PoolIndex, digest: string, now: number): TokenBinding[] {
  return index.bindings(digest).filter((binding) => bindingState(binding, now) === 'live');
}

export function checkToken(index: PoolIndex, digest: string): TokenCheck {
  const now = Date.now();
  const [live, other] = liveBindings(index, digest, now);
  if (live) return { state: other ? 'shared' : 'live', binding: live };
  const [ended] = index.bindings(digest);
  if (ended) return { state: bindingState(ended, now), binding: ended };
  const token = index.machines.token(digest);
  return token ? { state: 'unbound', token } : { state: 'unknown' };
}
