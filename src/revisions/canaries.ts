import { type Fetch, FETCH_STATES, fetchState } from '../delivery/fetch.ts';
import { CHECK_IN_RETENTION_MS } from '../nodes/fetches.ts';
import type { NodeHistory } from '../nodes/history.ts';
import type { PoolIndex } from '../pools/pool-index.ts';
import type { Pool } from '../pools/pool.ts';
import { nodeTokenState } from '../tokens/node-token.ts';
import { tokenId } from '../tokens/token.ts';
import { canariesOf, type Canary, revisionOf, type RevisionRecord } from './record.ts';

/** `waiting` is the state of a canary that has yet to fetch the candidate. */
export const CANARY_STATES = ['waiting', ...FETCH_STATES] as const;
export type CanaryState = (typeof CANARY_STATES)[number];

export interface CanaryStatus {
  machine?: string;
  tokenId?: string;
  state: CanaryState;
}

export interface CanarySources {
  index: PoolIndex;
  history: Pick<NodeHistory, 'ofMachine' | 'nodes'>;
}

/**
 * Says how far each canary has come with the candidate. A machine that has left the pool, and a
 * token that ended without fetching this candidate, can never check in, and so are left out.
 */
export function canaryStatuses(
  pool: Pool,
  record: RevisionRecord,
  { index, history }: CanarySources,
  now: number,
): CanaryStatus[] {
  const canaries = canariesOf(record);
  const nodes = canaries.some(({ kind }) => kind === 'token') ? history.nodes(pool.name, now) : [];
  // The history forgets a token's fetch, and then one that was overdue looks as if it went unused.
  const renderedAt = revisionOf(record, record.latest)?.render.renderedAt ?? now;
  const mayBeForgotten = ({ since }: Canary): boolean =>
    now - Math.max(since, renderedAt) >= CHECK_IN_RETENTION_MS;
  const stateOf = ({ since }: Canary, fetches: (Fetch | undefined)[]): CanaryState => {
    const states = fetches.flatMap((fetch) => {
      const counts = fetch?.poolUid === pool.uid && fetch.revision === record.latest;
      return counts && fetch.fetchedAt >= since ? [fetchState(fetch, now)] : [];
    });
    // Several nodes may share a token, and the one that is furthest behind counts.
    return (
      (['overdue', 'fetched', 'booted'] as const).find((one) => states.includes(one)) ?? 'waiting'
    );
  };

  return canaries.flatMap((canary): CanaryStatus[] => {
    if (canary.kind === 'machine') {
      if (index.machines.get(canary.id)?.pool !== pool.name) return [];
      return [{ machine: canary.id, state: stateOf(canary, [history.ofMachine(canary.id)]) }];
    }
    const id = tokenId(canary.id);
    const state = stateOf(
      canary,
      nodes.filter((fetch) => fetch.tokenId === id),
    );
    const token = index.nodeToken(canary.id);
    const tokenState = token ? nodeTokenState(token, now) : 'expired';
    // A token that was spent in this trial was used, though its replica may not have said so yet.
    const wasUsed = token?.ended?.as === 'spent' && token.ended.at >= canary.since;
    const endedUnused = state === 'waiting' && tokenState !== 'live' && !wasUsed;
    return endedUnused && !mayBeForgotten(canary) ? [] : [{ tokenId: id, state }];
  });
}

/** Whether the candidate has proved itself: it has canaries, and each one has booted from it. */
export function haveAllBooted(canaries: CanaryStatus[]): boolean {
  return canaries.length > 0 && canaries.every(({ state }) => state === 'booted');
}
