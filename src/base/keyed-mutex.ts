/** Runs the tasks of one key one after another, and those of different keys side by side. */
export class KeyedMutex {
  readonly #last = new Map<string, Promise<void>>();

  runExclusive<T>(key: string, task: () => Promise<T>): Promise<T> {
    const result = (this.#last.get(key) ?? Promise.resolve()).then(task);
    const forget = (): void => {
      if (this.#last.get(key) === done) this.#last.delete(key);
    };
    const done = result.then(forget, forget);
    this.#last.set(key, done);
    return result;
  }

  /** Resolves when the tasks submitted so far have ended. */
  async idle(): Promise<void> {
    await Promise.all(this.#last.values());
  }
}
