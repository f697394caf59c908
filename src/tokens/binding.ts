import type { TokenBinding } from '../pools/pool-index.ts';
import { previousState } from './keyring.ts';
import { nodeTokenState } from './node-token.ts';
import type { TokenState } from './token.ts';

export function bindingState(binding: TokenBinding, now: number): TokenState {
  if (now >= (binding.pool.expiresAt ?? Infinity)) return 'expired';
  if (binding.kind === 'current') return 'live';
  return binding.kind === 'node'
    ? nodeTokenState(binding.token, now)
    : previousState(binding.token, now);
}
