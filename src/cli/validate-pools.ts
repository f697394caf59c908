import { basename, dirname, join, resolve } from 'node:path';
import type { Finding } from '../ignition/finding.ts';
import { type Inventory, unknownPools } from '../machines/inventory/inventory.ts';
import { isInventoryName } from '../stores/directory/inventory-file.ts';
import {
  composeFolderSource,
  type ConfigSettings,
  poolsIn,
  readFolder,
  type Target,
} from './config-paths.ts';
import { loadInventory, machinesOfPool } from './inventory.ts';

/** Checks pool folders with their machines. `isWhole` says that they are all of `--pools`. */
export async function checkFolders(
  folders: string[],
  isWhole: boolean,
  settings: ConfigSettings & { machines: string | undefined },
): Promise<Finding[]> {
  const findings: Finding[][] = [];
  for (const poolsDir of new Set(folders.map(parentOf))) {
    const inventory = await loadInventory({ machines: settings.machines, pools: poolsDir });
    // A file of that name beside a single folder, such as a manifest, may be no inventory at all.
    let isInUse = isWhole || settings.machines !== undefined;
    for (const folder of folders.filter((one) => parentOf(one) === poolsDir)) {
      const source = await readFolder(folder, settings);
      const machines = machinesOfPool(inventory, basename(resolve(folder)));
      isInUse ||= machines.length > 0 || 'templates' in source;
      findings.push(composeFolderSource(folder, source, settings.roles, machines).findings);
    }
    if (inventory && isInUse) findings.push(await inventoryErrors(inventory, poolsDir, settings));
  }
  return findings.flat();
}

/** A CSV inventory that is named alone stands for its folder of pools. */
export function withFolderForInventory(paths: string[]): string[] {
  const [path = ''] = paths;
  return paths.length === 1 && basename(path) === 'machines.csv' ? [dirname(path)] : paths;
}

/** Takes the inventory out of the config files, where a shell puts it for `pools/*`. */
export function withoutInventory(targets: Target[]): Target[] {
  const parents = targets.flatMap((one) => ('folder' in one ? resolve(one.folder, '..') : []));
  const isInventory = (path: string): boolean =>
    isInventoryName(basename(path)) && parents.includes(resolve(dirname(path)));
  return targets.flatMap((target): Target[] => {
    if ('folder' in target) return [target];
    const files = target.files.filter((path) => !isInventory(path));
    return files.length > 0 ? [{ ...target, files }] : [];
  });
}

async function inventoryErrors(
  inventory: Inventory,
  poolsDir: string,
  settings: ConfigSettings,
): Promise<Finding[]> {
  const poolNames = (await poolsIn(poolsDir, settings)).map((folder) => basename(folder));
  return [...inventory.findings, ...unknownPools(inventory, poolNames)];
}

function parentOf(folder: string): string {
  return join(folder, '..');
}
