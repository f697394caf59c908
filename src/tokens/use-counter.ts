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

/** Whether the payload that a use was claimed for was sent. */
type Outcome = 'sent' | 'unsent';

/** One request's claim on a use of a token. */
export interface UseClaim {
  /** Resolves to whether a use was left. If it rejects, the use may or may not have been counted. */
  granted: Promise<boolean>;
  /** Must be called once, and may be called before `granted` settles. Never waits for the store. */
  close(outcome: Outcome): void;
}

/**
 * Counts the uses of limited tokens. A use is stored before the payload is sent, as an open claim,
 * and is then confirmed or refunded. Only the process that opened a claim knows which is right, so
 * no other closes it, and a token is never served more often than it allows.
 */
export class UseCounter {
  readonly #tokens: { update: UpdateToken };
  /** One promise for each claim whose outcome is not stored yet. */
  readonly #unsettled = new Set<Promise<void>>();
  /** The outcomes that wait for the store, by the token's digest and the claim's id. */
  readonly #backlogs = new Map<string, { outcomes: Map<string, Outcome>; stored: Promise<void> }>();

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

    let report: (outcome: Outcome) => void;
    const settled = new Promise<Outcome>((resolve) => (report = resolve)).then(async (outcome) => {
      await written.catch(() => undefined);
      if (mayBeStored) await this.#store(digest, id, outcome);
      this.#unsettled.delete(settled);
    });
    this.#unsettled.add(settled);
    return {
      granted: written.then((token) => token !== undefined),
      close: (outcome) => {
        closed = true;
        report(outcome);
      },
    };
  }

  /** Resolves once every claim that was made so far is closed, and its outcome is stored. */
  async settled(): Promise<void> {
    await Promise.all(this.#unsettled);
  }

  /** A token's outcomes share one write, since a node's retries pile up while the store is down. */
  #store(digest: string, id: string, outcome: Outcome): Promise<void> {
    let backlog = this.#backlogs.get(digest);
    if (backlog) {
      backlog.outcomes.set(id, outcome);
    } else {
      const outcomes = new Map([[id, outcome]]);
      backlog = { outcomes, stored: this.#writeUntilStored(digest, outcomes) };
      this.#backlogs.set(digest, backlog);
    }
    return backlog.stored;
  }

  async #writeUntilStored(digest: string, outcomes: Map<string, Outcome>): Promise<void> {
    let failures = 0;
    while (outcomes.size > 0) {
      const batch = [...outcomes];
      try {
        await this.#tokens.update(digest, (token) => withOutcomes(token, batch));
        for (const [id] of batch) outcomes.delete(id);
      } catch {
        // The retries must not keep a process alive that has shut down.
        await sleep(backoffMs(++failures, RETRY_CAP_MS), undefined, { ref: false });
      }
    }
    this.#backlogs.delete(digest);
  }
}

/** Closes the claims. Returns undefined if that changes nothing. */
function withOutcomes<T extends OwnToken>(token: T, outcomes: [string, Outcome][]): T | undefined {
  let changed: T | undefined;
  for (const [id, outcome] of outcomes) {
    const close = outcome === 'sent' ? confirmClaim : refundClaim;
    changed = close(changed ?? token, id) ?? changed;
  }
  return changed;
}
