import { LRUCache } from 'lru-cache';
import { digestOf } from '../../base/digest.ts';
import { PilotlightError } from '../../base/errors.ts';
import type { PoolIndex } from '../../pools/pool-index.ts';
import type { Caller, Login } from './login.ts';

const FAILURES_ALLOWED = 10;
const WINDOW_MS = 60_000;
const REGULAR_FOR_MS = 24 * 3_600_000;

/** The failed logins from one address in one window: how often, by credential digest. */
interface Tally {
  endsAt: number;
  counts: Map<string, number>;
}

/**
 * Says who is calling, and limits failed logins.
 *
 * An address that tried ten wrong credentials within a minute has no more looked at for the rest of
 * it, right or wrong, so guessing learns nothing. Admins often share an address, so two things do
 * not lock them out: one stale credential sent again and again is limited by itself, and a
 * credential that has lately worked from the address is still heard.
 */
export class Authenticator {
  readonly #logins: Login[];
  readonly #index: PoolIndex;
  readonly #tallies = new LRUCache<string, Tally>({ max: 2000 });
  readonly #regulars = new LRUCache<string, true>({ max: 1000, ttl: REGULAR_FOR_MS });

  constructor(logins: Login[], index: PoolIndex) {
    this.#logins = logins;
    this.#index = index;
  }

  async identify(address: string, credential: string | undefined): Promise<Caller> {
    const digest = digestOf(credential ?? '');
    const pass = `${address} ${digest}`;
    const counts = this.#countsOf(address);
    const before = counts.get(digest) ?? 0;
    if (!this.#regulars.has(pass) && Math.max(counts.size, before) >= FAILURES_ALLOWED) {
      throw new PilotlightError('RateLimited', 'too many failed logins; wait a minute');
    }
    // Counted first, or guesses sent at once would all be looked at. It stands if a login is out
    // of order, since the others have looked at it.
    counts.set(digest, Math.max(before, 1));

    const caller = await this.#find(credential, digest);
    if (caller) {
      counts.delete(digest);
      this.#regulars.set(pass, true);
      return caller;
    }
    counts.set(digest, before + 1);
    this.#regulars.delete(pass);
    const hint = 'send "Authorization: Bearer <admin token>"';
    throw new PilotlightError(
      'Unauthorized',
      credential ? 'this is not an admin credential' : hint,
    );
  }

  async #find(credential: string | undefined, digest: string): Promise<Caller | undefined> {
    // What nodes hold opens nothing here, even if someone gave it to the admin token as well.
    if (credential === undefined || this.#index.bindings(digest).length > 0) return undefined;
    let trouble: Error | undefined;
    for (const login of this.#logins) {
      // One way in that is out of order must not close the others.
      const caller = await login(credential).catch((error: unknown) => {
        trouble ??= error as Error;
        return undefined;
      });
      if (caller) return caller;
    }
    if (trouble) throw trouble;
    return undefined;
  }

  #countsOf(address: string): Map<string, number> {
    const known = this.#tallies.get(address);
    if (known && known.counts.size > 0 && Date.now() < known.endsAt) return known.counts;
    const tally = { endsAt: Date.now() + WINDOW_MS, counts: new Map<string, number>() };
    this.#tallies.set(address, tally);
    return tally.counts;
  }
}
