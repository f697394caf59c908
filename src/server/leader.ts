import { setMaxListeners } from 'node:events';
import type { MachineService } from '../machines/service.ts';
import type { Store } from '../pools/store.ts';
import { RenderController, type RenderControllerOptions } from '../render/controller.ts';
import { PayloadGc } from '../render/payload-gc.ts';
import type { RevisionController } from '../revisions/controller.ts';
import { runTokenController, type TokenControllerOptions } from '../tokens/controller.ts';

export type LeaderOptions = RenderControllerOptions &
  TokenControllerOptions & {
    store: Pick<Store, 'leadership'>;
    machines?: MachineService;
    leadRevisions?: (term: AbortSignal) => RevisionController;
  };

/** Runs what only the elected replica does: rendering, token rotation and expiry, and payload GC. */
export class Leader {
  readonly #options: LeaderOptions;
  readonly #termListeners: ((term: AbortSignal) => void)[] = [];
  #term: AbortSignal | undefined;
  #renderController: RenderController | undefined;

  constructor(options: LeaderOptions) {
    this.#options = options;
  }

  /** Undefined while another replica leads. */
  get renderController(): RenderController | undefined {
    return this.#renderController;
  }

  /** Calls `listener` with each term as leader, the present one included. */
  onTerm(listener: (term: AbortSignal) => void): void {
    this.#termListeners.push(listener);
    if (this.#term?.aborted === false) listener(this.#term);
  }

  /** Resolves once `signal` has aborted and everything has been cleaned up. */
  async run(signal: AbortSignal): Promise<void> {
    const { store, planner, machines, leadRevisions, log } = this.#options;
    for await (const term of store.leadership.terms(signal)) {
      if (term.aborted) continue;
      setMaxListeners(0, term);
      const { gate, ended } = machines?.lead(term) ?? {};
      const publisher = leadRevisions?.(term);
      this.#renderController = new RenderController({ ...this.#options, gate, publisher }, term);
      this.#term = term;
      for (const listener of this.#termListeners) listener(term);
      await Promise.all([
        this.#renderController.run(),
        ended,
        publisher?.run(),
        planner.runAsLeader(term),
        runTokenController(this.#options, term),
        new PayloadGc(store, log).run(term),
      ]);
      this.#renderController = undefined;
    }
  }
}
