import { pause } from '../base/wait.ts';
import { CHECK_IN_KEY, storedKey } from '../check-in/key.ts';
import type { CheckInEndpoint, CheckInService } from '../check-in/service.ts';
import type { BeginFetch } from '../delivery/fetch.ts';
import type { TakeCheckIn } from '../http/check-in.ts';
import { describeFetch } from '../nodes/fetches.ts';
import { HistoryWriter } from '../nodes/history-writer.ts';
import { NodeHistory } from '../nodes/history.ts';
import { NODE_HISTORY } from '../nodes/segments.ts';
import { checkInOf } from '../pools/check-in.ts';
import type { Pool } from '../pools/pool.ts';
import type { TokenService } from '../tokens/service.ts';
import type { Backend } from './backend.ts';
import type { Shared } from './shared.ts';

/** The start and the shutdown each wait this long at most for a write. */
const WRITE_PATIENCE_MS = 3000;

/** The node history, and the check-ins that feed it. */
export interface NodeTracking {
  history: NodeHistory;
  beginFetch: BeginFetch;
  checkIn: TakeCheckIn;
  /** Resolves when the background work has stopped. */
  stopped: Promise<unknown>;
  /** Stores the rest of the history. Call it after the last request. */
  close(): Promise<void>;
}

/** Loads the node history. The code for check-in loads once a pool, or a stored key, calls for it. */
export async function startNodeTracking(
  { store }: Pick<Backend, 'store'>,
  { tokens, endpoint }: { tokens: TokenService; endpoint: CheckInEndpoint },
  { metrics, log }: Shared,
  stopping: AbortSignal,
): Promise<NodeTracking> {
  const { index, collections } = store;
  const history = new NodeHistory(index);
  const segments = await collections.open(NODE_HISTORY);
  const keys = await collections.open(CHECK_IN_KEY);
  const closed = new AbortController();
  const confirmedNow = (): number => tokens.clock.confirmed();
  const writer = new HistoryWriter({ history, segments, confirmedNow, log }, closed.signal);
  const briefly = (write: Promise<unknown>): Promise<unknown> =>
    Promise.race([write.catch(() => undefined), pause(WRITE_PATIENCE_MS, closed.signal)]);

  let service: CheckInService | undefined;
  async function load(): Promise<CheckInService> {
    const { CheckInService } = await import('../check-in/service.ts');
    const onBooted = (seconds: number): void => metrics.noteCheckIn(seconds);
    service ??= new CheckInService({ store, tokens, history, keys, endpoint, log, onBooted });
    return service;
  }
  const isWanted = (pool: Pool | undefined): boolean => Boolean(pool && checkInOf(pool));
  async function runOnceWanted(): Promise<void> {
    await new Promise((resolve) => {
      if (stopping.aborted || index.pools().some(isWanted)) resolve(undefined);
      index.subscribe((name) => isWanted(index.pool(name)) && resolve(undefined), stopping);
      stopping.addEventListener('abort', resolve);
    });
    if (!stopping.aborted) await (await load()).run(stopping);
  }
  // After a failure here the nodes wait, while `run` tries again and logs the cause.
  if (index.pools().some(isWanted)) await briefly((await load()).ensureKey());

  return {
    history,
    beginFetch(binding, served, client) {
      if (checkInOf(binding.pool)) {
        return service?.begin(binding, served, client) ?? { problem: 'check-in is starting' };
      }
      if (!history.recordsToken(binding)) return {};
      return { fetch: history.asNewest(describeFetch(binding, served, client)) };
    },
    checkIn: async (credential, address) =>
      storedKey(keys) !== undefined && (service ?? (await load())).checkIn(credential, address),
    stopped: Promise.all([runOnceWanted(), writer.run(stopping)]),
    async close() {
      await briefly(writer.flush());
      closed.abort();
    },
  };
}
