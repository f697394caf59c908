import { digestOf } from '../base/digest.ts';
import type { PoolIndex } from '../pools/pool-index.ts';
import type { Inventory } from './inventory/inventory.ts';

/** The inventory file as one replica finds it now. */
export interface InventoryOnDisk {
  digest: string;
  parse(): Promise<Inventory>;
}

/** How far the leader has come with the inventory. */
export interface InventoryProgress {
  /** What it has judged, as `inventoryInputs` gives it. Absent while it has work left. */
  judged?: string | undefined;
}

/** Identifies what an inventory is judged on, so that two replicas can tell if they see the same. */
export function inventoryInputs(fileDigest: string | undefined, index: PoolIndex): string {
  const names = index.pools().map(({ name }) => name);
  return digestOf(JSON.stringify([fileDigest, names.sort()]));
}
