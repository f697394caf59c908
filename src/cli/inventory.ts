// How `validate` and `render` use an inventory, with no server.
import { sampleCheckInConfig } from '../check-in/unit.ts';
import { type Finding, formatFinding } from '../ignition/finding.ts';
import type { ConfigFile } from '../ignition/folder.ts';
import { checkNodes } from '../ignition/overlay/check-nodes.ts';
import { OLDEST_SPEC } from '../ignition/spec.ts';
import { type Inventory, unreadableInventory } from '../machines/inventory/inventory.ts';
import { parseInventory } from '../machines/inventory/parse.ts';
import type { Machine } from '../pools/machine.ts';
import type { Flags } from '../settings/flags.ts';
import { text } from '../settings/values.ts';
import { type InventoryPlace, readInventoryFile } from '../stores/directory/inventory-file.ts';

const NAMES_SHOWN = 3;
const EMPTY_PAYLOAD = Buffer.from(JSON.stringify({ ignition: { version: OLDEST_SPEC } }));

export const MACHINES_FLAG = {
  machines: {
    value: 'FILE',
    help: "The inventory of machines; by default machines.csv or machines.yaml beside the pool's folder",
    parse: text,
  },
} satisfies Flags;

export async function loadInventory(place: InventoryPlace): Promise<Inventory | undefined> {
  const file = await readInventoryFile(place);
  if (!file) return undefined;
  return 'problem' in file
    ? unreadableInventory(file.path, file.problem)
    : parseInventory(file.path, file.bytes);
}

export function machinesOfPool(inventory: Inventory | undefined, pool: string): Machine[] {
  return inventory?.rows.map((row) => row.machine).filter((machine) => machine.pool === pool) ?? [];
}

/**
 * Tries each machine against a payload, or against its templates alone if there is none. A finding
 * that several machines share is listed once.
 */
export function checkMachines(
  payload: Uint8Array | undefined,
  templates: ConfigFile[],
  machines: Machine[],
  hasCheckIn: boolean,
): Finding[] {
  if (machines.length === 0) return [];
  const extra = hasCheckIn ? sampleCheckInConfig() : undefined;
  const overlays = machines.map((machine) => ({ machine, extra }));
  const results = checkNodes(payload ?? EMPTY_PAYLOAD, templates, overlays);
  const groups = new Map<string, { finding: Finding; names: string[] }>();
  for (const [at, { name }] of machines.entries()) {
    for (const finding of results[at] ?? []) {
      const group = groups.get(formatFinding(finding)) ?? { finding, names: [] };
      groups.set(formatFinding(finding), group);
      group.names.push(name);
    }
  }
  return [...groups.values()].map(({ finding, names }) => forMachines(finding, names));
}

export function forMachines(finding: Finding, names: string[]): Finding {
  const more = names.length > NAMES_SHOWN ? ` and ${names.length - NAMES_SHOWN} more` : '';
  const who = `machine${names.length > 1 ? 's' : ''} ${names.slice(0, NAMES_SHOWN).join(', ')}${more}`;
  // An error in the name has the column where others have a file.
  if (finding.file === 'name')
    return { ...finding, file: undefined, message: `${who}: the name ${finding.message}` };
  return { ...finding, message: `${who}: ${finding.message}` };
}
