/** This many keep a disk or an API server busy, and stay far below any limit on open files. */
const CONCURRENCY = 16;

/** Runs `task` for every item, a few at a time. */
export async function inBatches<T>(
  items: Iterable<T>,
  task: (item: T) => Promise<unknown>,
): Promise<void> {
  const queue = [...items].values();
  const work = async (): Promise<void> => {
    for (const item of queue) await task(item);
  };
  await Promise.all(Array.from({ length: CONCURRENCY }, work));
}
