import type { Api } from './api.ts';

/** Neither field is set while the request is under way. */
export interface Lookup<Answer> {
  answer?: Answer;
  error?: string;
}

interface Entry extends Lookup<unknown> {
  version: string;
  used: boolean;
}

/** Answers that only an open row needs. Each is read once, and again when its version changes. */
export class Lookups {
  readonly #api: Api;
  readonly #onAnswer: () => void;
  readonly #entries = new Map<string, Entry>();

  constructor(api: Api, onAnswer: () => void) {
    this.#api = api;
    this.#onAnswer = onAnswer;
  }

  /** The answer of an earlier version stands in until the new one has come. */
  get<Answer>(route: string, version: string): Lookup<Answer> {
    let entry = this.#entries.get(route);
    if (entry?.version !== version) {
      entry = { answer: entry?.answer, version, used: true };
      this.#entries.set(route, entry);
      void this.#read(route, entry);
    }
    entry.used = true;
    return entry as Lookup<Answer>;
  }

  /** Drops what was not shown since the last call, and failures, so that they are tried again. */
  prune(): void {
    for (const [route, entry] of this.#entries) {
      if (!entry.used || entry.error) this.#entries.delete(route);
      entry.used = false;
    }
  }

  async #read(route: string, entry: Entry): Promise<void> {
    try {
      entry.answer = await this.#api.get(route);
    } catch (error) {
      entry.answer = undefined;
      entry.error = (error as Error).message;
    }
    this.#onAnswer();
  }
}
