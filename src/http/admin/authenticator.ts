import { digestOf } from '../../base/digest.ts';
import { PilotlightError } from '../../base/errors.ts';
import type { PoolIndex } from '../../pools/pool-index.ts';
import { LoginThrottle } from './login-throttle.ts';
import type { Caller, Login } from './login.ts';

/** Identifies the caller of the admin API by the first login method that knows its credential. */
export class Authenticator {
  readonly #logins: Login[];
  readonly #index: PoolIndex;
  readonly #throttle = new LoginThrottle();

  constructor(logins: Login[], index: PoolIndex) {
    this.#logins = logins;
    this.#index = index;
  }

  async identify(address: string, credential: string | undefined): Promise<Caller> {
    const digest = digestOf(credential ?? '');
    const recordResult = this.#throttle.begin(address, digest);
    const caller = await this.#find(credential, digest);
    recordResult(caller !== undefined);
    if (caller) return caller;
    const hint = 'send "Authorization: Bearer <admin token>"';
    const message = credential ? 'this is not an admin credential' : hint;
    throw new PilotlightError('Unauthorized', message);
  }

  async #find(credential: string | undefined, digest: string): Promise<Caller | undefined> {
    // A token that nodes hold is never an admin credential, even if it equals the admin token.
    if (credential === undefined || this.#index.bindings(digest).length > 0) return undefined;
    let firstError: Error | undefined;
    for (const login of this.#logins) {
      // A login method that is unavailable must not block the others.
      const caller = await login(credential).catch((error: unknown) => {
        firstError ??= error as Error;
        return undefined;
      });
      if (caller) return caller;
    }
    if (firstError) throw firstError;
    return undefined;
  }
}
