import { digestOf } from '../../../base/digest.ts';
import { messageOf } from '../../../base/errors.ts';
import { hasStatus } from '../../../kube/errors.ts';
import { isNewer } from '../../../kube/objects.ts';
import { forbidden } from './forbidden.ts';
import type { Subscription } from './object-watches.ts';
import type { IgnitionPool, Problem } from './object.ts';
import { isReservedName } from './own-secrets.ts';
import type { IgnitionPools } from './pools.ts';
import { deleteUserData, type UserDataTarget, writeUserData } from './user-data-secret.ts';

export interface UserDataState {
  /** Why the Secret does not hold the current user data. */
  problem?: Problem | undefined;
  /** Whether this call wrote the Secret. */
  changed?: boolean | undefined;
  /** The failure that calls for a retry. It is absent if a watch will report the fix. */
  error?: unknown;
}

interface Tracked {
  secret: string;
  subscription: Subscription;
  /** Counts the times that changes may have been missed. */
  resets: number;
  /** The newest version that the watch has reported. */
  reported: string;
  last?: { wanted: string; resets: number; resourceVersion: string; problem?: Problem | undefined };
}

/** Keeps user-data Secrets current for one term as leader, with no request while nothing changes. */
export class UserDataWriter {
  readonly #pools: IgnitionPools;
  readonly #onChange: (poolName: string) => void;
  readonly #tracked = new Map<string, Tracked>();

  /** `onChange` is called when a pool's Secret may have changed. */
  constructor(pools: IgnitionPools, onChange: (poolName: string) => void) {
    this.#pools = pools;
    this.#onChange = onChange;
  }

  /** Makes the Secret hold `text`. Rejects only if another write came first. */
  async write(
    poolName: string,
    pool: IgnitionPool,
    secret: string,
    text: string,
  ): Promise<UserDataState> {
    const { client, ownSecrets } = this.#pools.options;
    const { namespace, uid } = pool.metadata;
    if (namespace === client.namespace && isReservedName(secret, ownSecrets)) {
      const message = `spec.userDataSecret: in the server's namespace, the name ${secret} is reserved`;
      return { problem: { reason: 'UserDataConflict', message } };
    }
    const tracked = this.#track(poolName, namespace, secret);
    const { last, resets, reported } = tracked;
    const wanted = digestOf(uid + text);
    const isUnchanged = last?.resets === resets && !isNewer(reported, last.resourceVersion);
    if (isUnchanged && last.wanted === wanted) return { problem: last.problem };

    tracked.last = undefined;
    const refusal = await tracked.subscription.ready().catch((error: unknown) => error);
    if (hasStatus(refusal, 403)) return { problem: forbidden(namespace, refusal) };
    try {
      const result = await writeUserData(this.#target(pool, secret), text);
      tracked.last = { ...result, wanted, resets };
      return result;
    } catch (error) {
      if (hasStatus(error, 409)) throw error;
      const problem = hasStatus(error, 403)
        ? forbidden(namespace, error)
        : { reason: 'UserDataNotWritten', message: messageOf(error) };
      return { problem, error };
    }
  }

  /** Deletes a Secret that was written for the pool under another name. */
  remove(pool: IgnitionPool, secret: string): Promise<void> {
    return deleteUserData(this.#target(pool, secret));
  }

  forget(poolName: string): void {
    this.#tracked.get(poolName)?.subscription.end();
    this.#tracked.delete(poolName);
  }

  close(): void {
    for (const poolName of this.#tracked.keys()) this.forget(poolName);
  }

  #track(poolName: string, namespace: string, secret: string): Tracked {
    const known = this.#tracked.get(poolName);
    if (known?.secret === secret) return known;
    const onChange = (resourceVersion: string | undefined): void => {
      if (resourceVersion === undefined) tracked.resets++;
      tracked.reported = resourceVersion ?? '';
      this.#onChange(poolName);
    };
    const objects = [{ kind: 'Secret' as const, name: secret }];
    const subscription = this.#pools.watches.subscribe(namespace, objects, onChange);
    const tracked: Tracked = { secret, subscription, resets: 0, reported: '' };
    this.forget(poolName);
    this.#tracked.set(poolName, tracked);
    return tracked;
  }

  #target(pool: IgnitionPool, name: string): UserDataTarget {
    const { client } = this.#pools.options;
    const secrets: UserDataTarget['secrets'] = client.resource('secrets', pool.metadata.namespace);
    return { secrets, name, pool, serverNamespace: client.namespace };
  }
}
