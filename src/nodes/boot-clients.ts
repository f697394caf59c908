import type { BootRequest } from '../machines/network-boot.ts';
import { boundedCache } from './node-record.ts';

const MAX_CLIENTS = 1000;

/** A client of the boot listener that is in no row, or that asked for a window that another owns. */
export interface BootClient extends BootRequest {
  /** The machine whose user data it was refused. It is absent for a client that is in no row. */
  machine?: string;
  lastSeen: number;
}

/** Anyone can add to these lists, so they are bounded and in memory. Neither evicts the other. */
export class BootClients {
  readonly #unknown = boundedCache<BootClient>(MAX_CLIENTS);
  readonly #refused = boundedCache<BootClient>(MAX_CLIENTS);

  noteUnknown(request: BootRequest): void {
    const key = request.mac ?? request.uuid;
    if (key) this.#unknown.set(key, { ...request, lastSeen: Date.now() });
  }

  noteRefused(machine: string, { address }: BootRequest): void {
    this.#refused.set(machine, { machine, address, lastSeen: Date.now() });
  }

  entries(): BootClient[] {
    return [...this.#unknown.values(), ...this.#refused.values()];
  }
}
