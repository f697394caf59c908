const MAX_THREADS = 3;
const MAX_HEAP_MB = 1024;
/** A smaller heap could be overrun by a single string, which ends the process and not the thread. */
const MIN_SPARE_HEAP_MB = 128;
const MIN_HEAP_MB = 64;

/**
 * Divides the memory of the process among the threads that read configs, and returns the heap limit
 * of each in MiB, largest first. The first gets half of the memory. Spare threads, which keep a slow
 * task from holding up quick ones, share an eighth.
 */
export function heapLimitsWithin(memoryBytes: number): number[] {
  const memoryMb = memoryBytes / 2 ** 20;
  const first = Math.floor(Math.max(MIN_HEAP_MB, Math.min(MAX_HEAP_MB, memoryMb / 2)));
  const rest = Math.max(0, (memoryMb * 5) / 8 - first);
  const spares = Math.min(MAX_THREADS - 1, Math.floor(rest / MIN_SPARE_HEAP_MB));
  const spare = (): number => Math.floor(Math.min(first, rest / spares));
  return [first, ...Array.from({ length: spares }, spare)];
}
