// The inventory is one file for all namespaces, and what is wrong with it may quote any of their
// pools. A caller who cannot see everything is told only that there is a problem.
import { summarizeProblems } from '../../machines/checks.ts';
import type { MachineService } from '../../machines/service.ts';
import type { StoredInventory } from '../../machines/stored-inventory.ts';
import type { Machine } from '../../pools/machine.ts';
import type { Visible } from './route.ts';

const CAUSE_WITHHELD = 'the cause needs access to pools in all namespaces';

/** Says why the file is not in force, if that concerns the server's namespace or any of `machines`. */
export function inventoryErrors(
  { errors }: StoredInventory,
  machines: readonly Machine[],
  visible: Visible,
): string[] {
  if (visible.everything || errors.length === 0) return errors;
  const isConcerned = visible.hasNamespace() || machines.length > 0;
  return isConcerned ? [`the inventory has an error; ${CAUSE_WITHHELD}`] : [];
}

/** Says why a machine keeps an earlier row than the one in the file. */
export function rejection(
  { rejected }: StoredInventory,
  { name }: Machine,
  visible: Visible,
): string | undefined {
  const cause = rejected.get(name);
  if (visible.everything || cause === undefined) return cause;
  return `machine ${name}: its latest row is not in force; ${CAUSE_WITHHELD}`;
}

/** Does what `StoredInventory.problems` does, for the visible ones among `all` machines. */
export function inventoryProblems(
  inventory: StoredInventory,
  all: Machine[],
  visible: Visible,
): string[] | undefined {
  if (visible.everything) return inventory.problems();
  const machines = all.filter(({ pool }) => visible.hasPool(pool));
  const rows = machines.flatMap((machine) => rejection(inventory, machine, visible) ?? []);
  const ofRows = rows.length > 0 ? [summarizeProblems(rows, 'rejected row')] : [];
  const lines = [...inventoryErrors(inventory, machines, visible), ...ofRows];
  return lines.length > 0 ? lines : undefined;
}

/** Answers for a machine that is not visible exactly as for one that does not exist. */
export function findMachine(
  machines: MachineService,
  name: string,
  visible: Visible,
): Promise<Machine> {
  return machines.find(name, visible.everything ? undefined : ({ pool }) => visible.hasPool(pool));
}
