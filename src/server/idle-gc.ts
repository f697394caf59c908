import { getHeapStatistics } from 'node:v8';
import { pause } from '../base/wait.ts';

const CHECK_EVERY_MS = 5000;
const IDLE_UTILIZATION = 0.02;
const MIN_GROWTH_BYTES = 4 * 1024 * 1024;

/** Node.js 20 takes these options for a minor collection unless the execution is `async`. */
const FULL = { type: 'major', execution: 'async', flavor: 'last-resort' } as const;
/**
 * Node.js 20 also ignores the flavor. It shrinks the young generation only if little was allocated
 * in the five seconds or more since an earlier collection, so it needs a second one.
 */
const COLLECTIONS = 2;

/**
 * Gives back the heap that a burst has grown, once the burst is over. Left alone, V8 keeps it for
 * as long as the server is idle. This needs `node --expose-gc`, and does nothing without it.
 */
export async function collectGarbageWhenIdle(
  signal: AbortSignal,
  checkEveryMs = CHECK_EVERY_MS,
): Promise<void> {
  const collect = (globalThis as { gc?: (options: typeof FULL) => Promise<void> }).gc;
  if (!collect) return;
  const heapBytes = (): number => getHeapStatistics().total_physical_size;
  let bytesAfterGc = 0;
  let collectionsDue = 0;
  for (;;) {
    const before = performance.eventLoopUtilization();
    await pause(checkEveryMs, signal);
    if (signal.aborted) return;
    if (heapBytes() >= bytesAfterGc + MIN_GROWTH_BYTES) collectionsDue = COLLECTIONS;
    const { utilization } = performance.eventLoopUtilization(before);
    if (collectionsDue === 0 || utilization > IDLE_UTILIZATION) continue;
    collectionsDue--;
    await collect(FULL);
    bytesAfterGc = heapBytes();
  }
}
