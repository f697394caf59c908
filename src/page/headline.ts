import type { PoolView } from '../http/admin/schemas.ts';
import type { Snapshot } from './api.ts';
import type { Tone } from './badges.ts';
import { count } from './format.ts';

export interface Finding {
  tone: Tone;
  text: string;
}

/** Returns the findings for the page's headline, the worst first. */
export function findings({ pools, traffic }: Snapshot): [Finding, ...Finding[]] {
  const inState = (state: PoolView['state']): number =>
    pools.filter((pool) => pool.state === state).length;
  const waiting = pools.reduce((sum, pool) => sum + pool.nodesWaiting, 0);
  const refused = traffic.buckets.reduce((sum, bucket) => sum + bucket.refused, 0);

  const candidates: [tone: Tone, amount: number, noun: string, rest: string][] = [
    ['bad', inState('failed'), 'pool', 'failed'],
    ['bad', inState('missing'), 'pool', 'missing'],
    ['warn', waiting, 'node', 'waiting'],
    ['warn', refused, 'request', 'refused lately'],
    ['warn', inState('stale'), 'pool', 'stale'],
    ['busy', inState('warming'), 'pool', 'warming'],
  ];
  const [worst, ...others] = candidates
    .filter(([, amount]) => amount > 0)
    .map(([tone, amount, noun, rest]) => ({ tone, text: `${count(amount, noun)} ${rest}` }));
  if (worst) return [worst, ...others];
  if (pools.length === 0) return [{ tone: 'none', text: 'No pools yet' }];
  return [{ tone: 'good', text: `${count(pools.length, 'pool')} ready, no node waiting` }];
}
