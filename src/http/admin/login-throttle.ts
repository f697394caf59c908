import { LRUCache } from 'lru-cache';
import { PilotlightError } from '../../base/errors.ts';

const MAX_FAILURES = 10;
const WINDOW_MS = 60_000;
const KNOWN_GOOD_MS = 24 * 3_600_000;

/**
 * Limits failed logins. After ten wrong credentials within a minute, an address has none checked
 * for the rest of it, right or wrong, so guessing learns nothing. Admins often share an address, so
 * a stale credential that is sent repeatedly blocks only itself, and a credential that recently
 * worked from the address is still checked.
 */
export class LoginThrottle {
  /** By address: the failures in the current window, counted by credential digest. */
  readonly #windows = new LRUCache<string, { endsAt: number; failures: Map<string, number> }>({
    max: 2000,
  });
  readonly #knownGood = new LRUCache<string, true>({ max: 1000, ttl: KNOWN_GOOD_MS });

  /** Throws `RateLimited`, or returns the function that records the attempt's result. */
  begin(address: string, digest: string): (succeeded: boolean) => void {
    const key = `${address} ${digest}`;
    const failures = this.#failuresOf(address);
    const before = failures.get(digest) ?? 0;
    if (!this.#knownGood.has(key) && Math.max(failures.size, before) >= MAX_FAILURES) {
      throw new PilotlightError('RateLimited', 'too many failed logins; wait a minute');
    }
    // The attempt counts in advance, or concurrent guesses would all be checked. It stays counted
    // if one login method throws, since the others have checked the credential.
    failures.set(digest, Math.max(before, 1));
    return (succeeded) => {
      if (succeeded) {
        failures.delete(digest);
        this.#knownGood.set(key, true);
      } else {
        failures.set(digest, before + 1);
        this.#knownGood.delete(key);
      }
    };
  }

  #failuresOf(address: string): Map<string, number> {
    const known = this.#windows.get(address);
    if (known && known.failures.size > 0 && performance.now() < known.endsAt) return known.failures;
    const failures = new Map<string, number>();
    this.#windows.set(address, { endsAt: performance.now() + WINDOW_MS, failures });
    return failures;
  }
}
