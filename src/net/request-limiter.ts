/** One slot is about the memory of a TLS connection in mid-download. */
export const SLOT_BYTES = 100 * 1024;
/** This share of the slots is reserved for addresses that hold none. */
const RESERVE = 1 / 8;
/** A download stalls only after this long, since the kernel buffers megabytes without progress. */
const STALLED_MS = 5 * 60_000;

/** One request's claim on the server's memory, while it is held or its payload is sent. */
export interface Permit {
  /** Reserves a slot and `ownBytes` of memory. Idempotent. Returns false if the server is full. */
  reserve: (ownBytes: number) => boolean;
  /** Records that the client has read more of the body. */
  progress: () => void;
  /** Frees the slots, after which `reserve` takes none. Idempotent. */
  release: () => void;
}

interface Reservation {
  address: string;
  abort: () => void;
  slots: number;
  progressAt: number;
  released: boolean;
}

/**
 * Limits held requests and downloads. When it is full a new request is rejected, unless a download
 * has stalled for minutes. Only then is one aborted, since that ends its node's boot.
 */
export class RequestLimiter {
  readonly #capacity: number;
  readonly #now: () => number;
  /** Ordered by last progress, oldest first. */
  readonly #active = new Set<Reservation>();
  readonly #byAddress = new Map<string, number>();
  #used = 0;

  constructor(capacity: number, now = () => performance.now()) {
    this.#capacity = capacity;
    this.#now = now;
  }

  /** Returns a permit that holds no slot yet. `abort` closes the request's connection. */
  createPermit(address: string, abort: () => void): Permit {
    const entry = { address, abort, slots: 0, progressAt: 0, released: false };
    return {
      reserve: (ownBytes) =>
        entry.released || this.#reserve(entry, 1 + Math.floor(ownBytes / SLOT_BYTES)),
      progress: () => {
        if (entry.slots > 0) this.#touch(entry);
      },
      release: () => this.#release(entry),
    };
  }

  #reserve(entry: Reservation, slots: number): boolean {
    if (slots <= entry.slots) return true;
    while (!this.#fits(entry, slots)) {
      const [oldest] = this.#active;
      if (!oldest || oldest === entry) return false;
      if (this.#now() - oldest.progressAt < STALLED_MS) return false;
      this.#release(oldest);
      oldest.abort();
    }
    this.#resize(entry, slots);
    this.#touch(entry);
    return true;
  }

  #fits({ address, slots: own }: Reservation, slots: number): boolean {
    const others = this.#used - own;
    const addressHoldsMore = (this.#byAddress.get(address) ?? 0) > own;
    // However large a body is, it is admitted when nothing else is.
    return others === 0 || others + slots <= this.#capacity * (addressHoldsMore ? 1 - RESERVE : 1);
  }

  #touch(entry: Reservation): void {
    entry.progressAt = this.#now();
    this.#active.delete(entry);
    this.#active.add(entry);
  }

  #release(entry: Reservation): void {
    entry.released = true;
    if (this.#active.delete(entry)) this.#resize(entry, 0);
  }

  #resize(entry: Reservation, slots: number): void {
    const change = slots - entry.slots;
    const ofAddress = (this.#byAddress.get(entry.address) ?? 0) + change;
    if (ofAddress > 0) this.#byAddress.set(entry.address, ofAddress);
    else this.#byAddress.delete(entry.address);
    this.#used += change;
    entry.slots = slots;
  }
}
