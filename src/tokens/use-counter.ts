import { randomBytes } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { backoffMs } from '../base/retry.ts';
import type { OwnToken } from '../pools/token-records.ts';
import { confirmClaim, openClaim, refundClaim } from './node-token.ts';

/** Ignition retries every 5 s, so a slower retry here would keep a node waiting. */
const RETRY_CAP_MS = 5000;

/** Changes a node token or a machine's, under the rules of `NodeTokenStore.update`. */
export type UpdateToken = (
  digest: string,
  change: <T extends OwnToken>(token: T) => T | undefined,
) => Promise<OwnToken | undefined>;

/** One request's claim on a use of a token. */
export interface UseClaim {
  /** Resolves to whether a use was left. If it rejects, the use may or may not have been counted. */
  granted: Promise<boolean>;
  /** Must be called once, and may be called before `granted` settles. Never waits for the store. */
  close(outcome: 'sent' | 'unsent'): void;
}

/**
 * Counts the uses of limited tokens. A use is stored before the payload is sent, as an open claim,
 * and is then confirmed or refunded. Only the process that opened a claim knows which is right, so
 * no other closes it, and a token is never served more often than it allows.
 */
export class UseCounter {
  readonly #tokens: { update: UpdateToken };
  readonly #closing = new Set<Promise<void>>();

  constructor(tokens: { update: UpdateToken }) {
    this.#tokens = tokens;
  }

  claim(digest: string): UseClaim {
    const id = randomBytes(9).toString('base64url');
    let closed = false;
    let mayBeStored = false;
    const written = this.#tokens.update(digest, (token) => {
      const claimed = closed ? undefined : openClaim(token, id, Date.now());
      mayBeStored ||= claimed !== undefined;
      return claimed;
    });

    const store = async (change: typeof confirmClaim): Promise<void> => {
      await written.catch(() => undefined);
      if (mayBeStored) await this.#updateUntilStored(digest, (token) => change(token, id));
    };
    return {
      granted: written.then((token) => token !== undefined),
      close: (outcome) => {
        closed = true;
        const stored = store(outcome === 'sent' ? confirmClaim : refundClaim);
        this.#closing.add(stored);
        void stored.finally(() => this.#closing.delete(stored));
      },
    };
  }

  /** Resolves once the outcome of every claim that was closed so far is stored. */
  async settled(): Promise<void> {
    await Promise.all(this.#closing);
  }

  async #updateUntilStored(digest: string, change: Parameters<UpdateToken>[1]): Promise<void> {
    for (let failures = 1; ; failures++) {
      try {
        await this.#tokens.update(digest, change);
        return;
      } catch {
        // The retries must not keep a process alive that has shut down.
        await sleep(backoffMs(failures, RETRY_CAP_MS), undefined, { ref: false });
      }
    }
  }
}
