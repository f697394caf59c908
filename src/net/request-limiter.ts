/** About the memory of one TLS connection in mid-download. */
export const SLOT_BYTES = 100 * 1024;
/** The share of the seats that is kept for addresses that have none. */
const RESERVE = 1 / 8;
/** Long, because the kernel takes megabytes at once and then says nothing until much is read. */
const STALLED_MS = 5 * 60_000;

/** One request's claim on the server's memory, while it is held or its payload is sent. */
export interface Permit {
  /** Sits down, or stays seated, with room for `ownBytes` of its own. False if there is none. */
  take: (ownBytes: number) => boolean;
  /** Notes that the client has read on. */
  progress: () => void;
  /** For good. Safe to repeat. */
  leave: () => void;
}

interface Guest {
  address: string;
  cut: () => void;
  seats: number;
  movedAt: number;
  left: boolean;
}

/**
 * Bounds the requests that last. When it is full a newcomer is turned away, unless a download
 * has stalled for minutes: only then is one cut, since that ends its node's boot.
 */
export class RequestLimiter {
  readonly #count: number;
  readonly #now: () => number;
  /** The longest without progress first. */
  readonly #seated = new Set<Guest>();
  readonly #byAddress = new Map<string, number>();
  #taken = 0;

  constructor(count: number, now = () => performance.now()) {
    this.#count = count;
    this.#now = now;
  }

  get taken(): number {
    return this.#taken;
  }

  /** A seat that is not yet taken. `cut` closes the request's connection. */
  offer(address: string, cut: () => void): Permit {
    const guest = { address, cut, seats: 0, movedAt: 0, left: false };
    return {
      take: (ownBytes) => guest.left || this.#take(guest, 1 + Math.floor(ownBytes / SLOT_BYTES)),
      progress: () => {
        if (guest.seats > 0) this.#moved(guest);
      },
      leave: () => this.#leave(guest),
    };
  }

  #take(guest: Guest, seats: number): boolean {
    if (seats <= guest.seats) return true;
    while (!this.#fits(guest, seats)) {
      const [stillest] = this.#seated;
      if (!stillest || stillest === guest) return false;
      if (this.#now() - stillest.movedAt < STALLED_MS) return false;
      this.#leave(stillest);
      stillest.cut();
    }
    this.#resize(guest, seats);
    this.#moved(guest);
    return true;
  }

  #fits({ address, seats: own }: Guest, seats: number): boolean {
    const others = this.#taken - own;
    const hasCompany = (this.#byAddress.get(address) ?? 0) > own;
    // However large a body is, it must get its turn.
    return others === 0 || others + seats <= this.#count * (hasCompany ? 1 - RESERVE : 1);
  }

  #moved(guest: Guest): void {
    guest.movedAt = this.#now();
    this.#seated.delete(guest);
    this.#seated.add(guest);
  }

  #leave(guest: Guest): void {
    guest.left = true;
    if (this.#seated.delete(guest)) this.#resize(guest, 0);
  }

  #resize(guest: Guest, seats: number): void {
    const change = seats - guest.seats;
    const ofAddress = (this.#byAddress.get(guest.address) ?? 0) + change;
    if (ofAddress > 0) this.#byAddress.set(guest.address, ofAddress);
    else this.#byAddress.delete(guest.address);
    this.#taken += change;
    guest.seats = seats;
  }
}
