import { setMaxListeners } from 'node:events';
import { type HousekeeperOptions, keepHouse } from '../pools/housekeeper.ts';
import { Collector } from './collector.ts';
import { Worker, type WorkerOptions } from './worker.ts';

export type LeaderOptions = WorkerOptions & HousekeeperOptions;

/** The work that one process does for all: rendering, keeping tokens and removing payloads. */
export class Leader {
  readonly #options: LeaderOptions;
  #worker: Worker | undefined;

  constructor(options: LeaderOptions) {
    this.#options = options;
  }

  /** Undefined while another replica leads. */
  get worker(): Worker | undefined {
    return this.#worker;
  }

  /** Resolves once `signal` has aborted and everything has been cleaned up. */
  async run(signal: AbortSignal): Promise<void> {
    const { store, plans, log } = this.#options;
    for await (const term of store.terms(signal)) {
      if (term.aborted) continue;
      setMaxListeners(0, term);
      this.#worker = new Worker(this.#options, term);
      await Promise.all([
        this.#worker.run(),
        plans.tend(term),
        keepHouse(this.#options, term),
        new Collector(store, log).run(term),
      ]);
      this.#worker = undefined;
    }
  }
}
