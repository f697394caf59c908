import { setMaxListeners } from 'node:events';
import type { Logger } from 'pino';
import { messageOf, PilotlightError } from '../base/errors.ts';

/** Turns every reason to exit into one abort signal, so that every exit lets downloads finish. */
export class Shutdown {
  readonly #controller = new AbortController();
  readonly signal: AbortSignal = this.#controller.signal;
  readonly #log: Logger;
  #failure: { error: unknown } | undefined;

  constructor(log: Logger) {
    this.#log = log;
    setMaxListeners(0, this.signal);
    // A second signal changes nothing, because a terminal and `npm` each send one for one Ctrl-C.
    for (const name of ['SIGTERM', 'SIGINT', 'SIGHUP']) {
      process.on(name, () => this.#controller.abort());
    }
    // Node.js reports an unhandled rejection here too.
    process.on('uncaughtException', (error) => this.fail(error));
  }

  /** Begins the shutdown. Only the first failure is kept, since later ones tend to follow from it. */
  fail(error: unknown): void {
    if (this.#failure) return;
    this.#failure = { error };
    // An expected failure is explained in full by the line that the command prints as it exits.
    if (!(error instanceof PilotlightError)) {
      const stack = error instanceof Error ? error.stack : undefined;
      this.#log.error({ cause: messageOf(error), stack }, 'unexpected error');
    }
    this.#controller.abort();
  }

  throwIfFailed(): void {
    if (this.#failure) throw this.#failure.error;
  }
}
