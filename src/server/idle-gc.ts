import { getHeapStatistics } from 'node:v8';

const CHECK_EVERY_MS = 5000;
const IDLE_UTILIZATION = 0.02;
const MIN_GROWTH_BYTES = 4 * 1024 * 1024;

type Collect = (options: { type: 'major'; execution: 'sync'; flavor: 'last-resort' }) => void;

/**
 * Gives back the heap that a burst has grown, once the burst is over. Left alone, V8 keeps it for
 * as long as the server is idle. This needs `node --expose-gc`, and does nothing without it.
 */
export function collectGarbageWhenIdle(): void {
  const collect = (globalThis as { gc?: Collect }).gc;
  if (!collect) return;
  const heapBytes = (): number => getHeapStatistics().total_physical_size;
  let before = performance.eventLoopUtilization();
  let bytesAfterGc = 0;
  setInterval(() => {
    const { utilization } = performance.eventLoopUtilization(before);
    before = performance.eventLoopUtilization();
    if (utilization > IDLE_UTILIZATION || heapBytes() < bytesAfterGc + MIN_GROWTH_BYTES) return;
    collect({ type: 'major', execution: 'sync', flavor: 'last-resort' });
    bytesAfterGc = heapBytes();
  }, CHECK_EVERY_MS).unref();
}
