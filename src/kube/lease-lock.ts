import type { Logger } from 'pino';
import { ignoreStatus } from './errors.ts';
import { Informer } from './informer.ts';
import { isNewer, type Lease, MANAGED_BY, microTime } from './objects.ts';
import type { Resource } from './resource.ts';
import type { CallOptions } from './transport.ts';

const MAX_CONFLICTS = 3;

export interface LockOptions {
  name: string;
  holder: string;
  leaseMs: number;
}

/**
 * The reads and writes of one candidate for a Lease. Another holder's Lease expires when it has not
 * changed for its duration, timed by this process's monotonic clock, so clocks need not agree.
 */
export class LeaseLock {
  readonly #leases: Resource<Lease>;
  readonly #options: LockOptions;
  /** The Lease as last read or written. */
  #lease: Lease | undefined;
  #expiresAt = 0;
  #writtenAt = 0;

  constructor(leases: Resource<Lease>, options: LockOptions) {
    this.#leases = leases;
    this.#options = options;
  }

  /** When the last write that succeeded was sent, by `performance.now()`. */
  get writtenAt(): number {
    return this.#writtenAt;
  }

  /** Whether another candidate holds the Lease, as far as is known. */
  get taken(): boolean {
    return performance.now() < this.#expiresAt;
  }

  /** Keeps `taken` current without reads. `tryAcquire` never relies on the watch alone. */
  informer(log: Logger): Informer<Lease> {
    return new Informer(this.#leases, {
      fieldSelector: `metadata.name=${this.#options.name}`,
      onChange: (_, lease) => {
        if (lease && this.#isNewer(lease)) this.#observe(lease);
      },
      log,
    });
  }

  /** `signal` stops only the read: an abandoned write could take a Lease and never release it. */
  async tryAcquire(signal: AbortSignal): Promise<boolean> {
    const { name, holder, leaseMs } = this.#options;
    const lease = await this.#read({ signal });
    if (this.taken) return false;

    const spec = {
      holderIdentity: holder,
      leaseDurationSeconds: Math.ceil(leaseMs / 1000),
      acquireTime: microTime(),
      renewTime: microTime(),
      leaseTransitions: lease ? (lease.spec?.leaseTransitions ?? 0) + 1 : 0,
    };
    return this.#write(() =>
      lease
        ? this.#patch(lease, spec)
        : this.#leases
            .create({ metadata: { name, labels: MANAGED_BY }, spec })
            .catch(ignoreStatus(409)),
    );
  }

  /** Resolves to false if the Lease is no longer ours. */
  renew(options: CallOptions): Promise<boolean> {
    return this.#updateOwn({ renewTime: microTime() }, options);
  }

  release(options: CallOptions): Promise<boolean> {
    return this.#updateOwn({ holderIdentity: null }, options);
  }

  async #updateOwn(spec: object, options: CallOptions): Promise<boolean> {
    for (let conflicts = 0; conflicts < MAX_CONFLICTS; conflicts++) {
      const lease = this.#lease;
      if (lease?.spec?.holderIdentity !== this.#options.holder) break;
      if (await this.#write(() => this.#patch(lease, spec, options))) return true;
      // The change may be a write of our own whose answer was lost, or somebody's new label.
      await this.#read(options);
    }
    return false;
  }

  async #read(options: CallOptions): Promise<Lease | undefined> {
    const before = this.#lease;
    const lease = await this.#leases.get(this.#options.name, options);
    // The watch may have brought a newer version, such as a release, while the read was under way.
    if (!lease || this.#lease === before || this.#isNewer(lease)) this.#observe(lease);
    return this.#lease;
  }

  #isNewer({ metadata }: Lease): boolean {
    return isNewer(metadata.resourceVersion, this.#lease?.metadata.resourceVersion ?? '');
  }

  #observe(lease: Lease | undefined): void {
    const { holder, leaseMs } = this.#options;
    if (lease?.metadata.resourceVersion !== this.#lease?.metadata.resourceVersion) {
      // The holder of a Lease that was deleted keeps leading until it finds out.
      const { holderIdentity, leaseDurationSeconds = leaseMs / 1000 } =
        (lease ?? this.#lease)?.spec ?? {};
      const taken = holderIdentity && holderIdentity !== holder;
      this.#expiresAt = taken ? performance.now() + leaseDurationSeconds * 1000 : 0;
    }
    this.#lease = lease;
  }

  /** `send` resolves to undefined if another write came first. */
  async #write(send: () => Promise<Lease | undefined>): Promise<boolean> {
    const sentAt = performance.now();
    const lease = await send();
    if (!lease) return false;
    this.#lease = lease;
    this.#writtenAt = sentAt;
    return true;
  }

  #patch({ metadata }: Lease, spec: object, options?: CallOptions): Promise<Lease | undefined> {
    const { name, resourceVersion } = metadata;
    return this.#leases
      .patch(name, { metadata: { resourceVersion }, spec }, options)
      .catch(ignoreStatus(404, 409));
  }
}
