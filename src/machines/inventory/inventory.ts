import type { Finding } from '../../ignition/finding.ts';
import { nearest } from '../../ignition/suggest.ts';
import type { Machine } from '../../pools/machine.ts';

const UNKNOWN_POOLS_LISTED = 100;

export interface InventoryRow {
  line: number;
  machine: Machine;
}

/** What an inventory file says. It must not be used if it has findings, which are all errors. */
export interface Inventory {
  file: string;
  rows: InventoryRow[];
  findings: Finding[];
  /** Identifies what was read, where a server has read it. */
  digest?: string;
}

export function inventoryError(file: string, line: number | undefined, message: string): Finding {
  return { severity: 'error', code: 'invalid-inventory', message, file, line };
}

/** Returns an error for each row whose pool is not among `poolNames`. */
export function unknownPools({ file, rows }: Inventory, poolNames: string[]): Finding[] {
  const known = new Set(poolNames);
  const unknown = rows.filter(({ machine }) => !known.has(machine.pool));
  return unknown.slice(0, UNKNOWN_POOLS_LISTED).map(({ line, machine: { name, pool } }) => {
    const meant = nearest(pool, poolNames);
    const hint = meant ? `; did you mean ${meant}?` : '';
    const message = `machine ${name}: there is no pool ${JSON.stringify(pool)}${hint}`;
    return inventoryError(file, line, message);
  });
}

export function unreadableInventory(file: string, message: string): Inventory {
  return { file, rows: [], findings: [inventoryError(file, undefined, message)] };
}
