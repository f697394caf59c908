import { isDeepStrictEqual } from 'node:util';
import type { Logger } from 'pino';
import { digestOf } from '../base/digest.ts';
import { messageOf } from '../base/errors.ts';
import { retry } from '../base/retry.ts';
import { pause } from '../base/wait.ts';
import type { Peer } from '../net/peer-client.ts';
import type { KubeClient } from './client.ts';
import { ignoreStatus } from './errors.ts';
import { type Lease, MANAGED_BY, microTime, PREFIX, writtenAt } from './objects.ts';
import type { Resource } from './resource.ts';

const REPLICA_LABEL = `${PREFIX}replica`;
const URL_ANNOTATION = `${PREFIX}url`;
const CERT_ANNOTATION = `${PREFIX}cert`;
const WITHDRAW_TIMEOUT_MS = 2000;

type Address = Omit<Peer, 'identity'>;

export interface PeerTiming {
  renewMs: number;
  /** The wait between checks for a changed address, and between tries after a failure. */
  checkMs: number;
  /** A replica whose Lease is older than this is not listed as a peer. */
  liveMs: number;
  /** A Lease older than this is deleted. */
  deadMs: number;
}

/** Replicas of every version judge each other by `liveMs`, so `renewMs` must stay well below it. */
const TIMING: PeerTiming = { renewMs: 50_000, checkMs: 2000, liveMs: 75_000, deadMs: 600_000 };

export interface PeerDiscoveryOptions {
  identity: string;
  log: Logger;
  timing?: Partial<PeerTiming>;
}

/** Lets replicas find each other. Each keeps a labelled Lease that says where it listens. */
export class PeerDiscovery {
  readonly #leases: Resource<Lease>;
  readonly #identity: string;
  readonly #name: string;
  readonly #log: Logger;
  readonly #timing: PeerTiming;

  constructor(client: KubeClient, { identity, log, timing }: PeerDiscoveryOptions) {
    this.#leases = client.resource('leases');
    this.#identity = identity;
    this.#name = `pilotlight-replica-${digestOf(identity).slice(0, 16)}`;
    this.#log = log;
    this.#timing = { ...TIMING, ...timing };
  }

  /**
   * Keeps this replica listed until `signal` aborts, then deletes its Lease. Never rejects.
   * Give a function if the address can change.
   */
  async announce(address: Address | (() => Address), signal: AbortSignal): Promise<void> {
    const { renewMs, checkMs, deadMs } = this.#timing;
    let listed: Address | undefined;
    let renewAt = 0;
    let sweepAt = 0;
    const renewIfDue = async (): Promise<void> => {
      const current = { ...(typeof address === 'function' ? address() : address) };
      if (performance.now() < renewAt && isDeepStrictEqual(current, listed)) return;
      await this.#write(current, signal);
      listed = current;
      renewAt = performance.now() + renewMs;
      if (performance.now() < sweepAt) return;
      sweepAt = performance.now() + deadMs / 2;
      await this.#deleteDead(signal);
    };
    const onFirstFailure = this.#warn('cannot announce this replica');
    while (!signal.aborted) {
      await retry(renewIfDue, { maxDelayMs: checkMs, onFirstFailure }, signal);
      await pause(checkMs, signal);
    }
    await this.#leases
      .delete(this.#name, { timeoutMs: WITHDRAW_TIMEOUT_MS })
      .catch(this.#warn('could not withdraw this replica'));
  }

  /** Lists the other live replicas. One that has crashed stays listed for a minute or so. */
  async peers(signal?: AbortSignal): Promise<Peer[]> {
    return (await this.#others(signal)).flatMap(({ lease: { metadata, spec }, ageMs }) => {
      const { [URL_ANNOTATION]: url, [CERT_ANNOTATION]: cert } = metadata.annotations ?? {};
      const identity = spec?.holderIdentity;
      return identity && url && ageMs <= this.#timing.liveMs ? [{ identity, url, cert }] : [];
    });
  }

  async #write({ url, cert }: Address, signal: AbortSignal): Promise<void> {
    const lease = (noCert: null | undefined): object => ({
      metadata: {
        name: this.#name,
        labels: { ...MANAGED_BY, [REPLICA_LABEL]: 'true' },
        annotations: { [URL_ANNOTATION]: url, [CERT_ANNOTATION]: cert ?? noCert },
      },
      spec: {
        holderIdentity: this.#identity,
        leaseDurationSeconds: Math.ceil(this.#timing.liveMs / 1000),
        renewTime: microTime(),
      },
    });
    const renewed = await this.#leases
      .patch(this.#name, lease(null), { signal })
      .catch(ignoreStatus(404));
    // The create ignores `signal`, because an abandoned one could land after the delete at shutdown.
    if (!renewed) await this.#leases.create(lease(undefined));
  }

  #warn(message: string): (error: unknown) => void {
    return (error) => this.#log.warn({ cause: messageOf(error) }, message);
  }

  async #deleteDead(signal: AbortSignal): Promise<void> {
    for (const { lease, ageMs } of await this.#others(signal)) {
      if (ageMs <= this.#timing.deadMs) continue;
      const { name, uid, resourceVersion } = lease.metadata;
      await this.#leases.delete(name, { uid, resourceVersion, signal }).catch(ignoreStatus(409));
    }
  }

  /** Ages count back from the latest renewal, so that they depend on no replica's clock. */
  async #others(signal?: AbortSignal): Promise<{ lease: Lease; ageMs: number }[]> {
    const { items } = await this.#leases.list({ labelSelector: REPLICA_LABEL, signal });
    const latest = Math.max(...items.map(writtenAt));
    return items
      .filter(({ metadata }) => metadata.name !== this.#name)
      .map((lease) => ({ lease, ageMs: latest - writtenAt(lease) }));
  }
}
