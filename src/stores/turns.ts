/** Enough to keep a disk or an API server busy, and far from any limit on open files. */
const AT_ONCE = 16;

/** Runs the tasks of one key one after another, and those of different keys side by side. */
export class Turns {
  readonly #last = new Map<string, Promise<void>>();

  take<T>(key: string, task: () => Promise<T>): Promise<T> {
    const result = (this.#last.get(key) ?? Promise.resolve()).then(task);
    const forget = (): void => {
      if (this.#last.get(key) === done) this.#last.delete(key);
    };
    const done = result.then(forget, forget);
    this.#last.set(key, done);
    return result;
  }

  /** Resolves when the tasks taken so far have ended. */
  async ended(): Promise<void> {
    await Promise.all(this.#last.values());
  }
}

/** Runs `task` for every item, a few at a time. */
export async function inBatches<T>(
  items: Iterable<T>,
  task: (item: T) => Promise<unknown>,
): Promise<void> {
  const queue = [...items].values();
  const work = async (): Promise<void> => {
    for (const item of queue) await task(item);
  };
  await Promise.all(Array.from({ length: AT_ONCE }, work));
}
