import { basename, join, resolve } from 'node:path';
import { PilotlightError } from '../base/errors.ts';
import type { Composed } from '../ignition/compose.ts';
import type { Finding } from '../ignition/finding.ts';
import { overlayPayload } from '../ignition/overlay/merge.ts';
import type { Machine } from '../pools/machine.ts';
import type { Source } from '../pools/source.ts';
import { templatesOfSource } from '../pools/templates.ts';
import type { InventoryPlace } from '../stores/directory/inventory-file.ts';
import { composeFolderSource, type ConfigSettings, inFolder, readFolder } from './config-paths.ts';
import { forMachines, loadInventory } from './inventory.ts';

/** Gives the bytes that a server would send to a machine of a pool's folder. */
export async function composeMachine(
  folder: string,
  name: string,
  settings: ConfigSettings & { machines: string | undefined },
): Promise<Composed> {
  const place = { machines: settings.machines, pools: join(folder, '..') };
  const { machine, findings } = await findMachine(name, place, `beside ${folder}`);
  if (!machine) return { findings };
  if (machine.pool !== basename(resolve(folder))) throw notInPool(machine, folder);

  const source = await readFolder(folder, settings);
  const pool = composeFolderSource(folder, source, settings.roles);
  return overlayMachine(pool, source, machine, (finding) => inFolder(folder, finding));
}

/** Gives no machine if the inventory has errors. `where` says in words where one was looked for. */
export async function findMachine(
  name: string,
  place: InventoryPlace,
  where: string,
): Promise<{ machine?: Machine; findings: Finding[] }> {
  const inventory = await loadInventory(place);
  if (!inventory) {
    const message = `--machine: no machines.csv or machines.yaml is ${where}; give --machines`;
    throw new PilotlightError('BadSetting', message);
  }
  if (inventory.findings.length > 0) return { findings: inventory.findings };
  const machine = inventory.rows.find((row) => row.machine.name === name)?.machine;
  if (machine) return { machine, findings: [] };
  throw new PilotlightError('NotFound', `${inventory.file} has no machine ${JSON.stringify(name)}`);
}

export function notInPool({ name, pool }: Machine, other: string): PilotlightError {
  return new PilotlightError('NotFound', `machine ${name} is in pool ${pool}, not in ${other}`);
}

/** Adds a machine's own content to its pool's payload. `place` names files as the user did. */
export function overlayMachine(
  pool: Composed,
  source: Source,
  machine: Machine,
  place: (finding: Finding) => Finding,
): Composed {
  if (!pool.payload) return pool;
  const own = overlayPayload(pool.payload, { machine }, templatesOfSource(source).files);
  const findings = own.findings.map((finding) => place(forMachines(finding, [machine.name])));
  return {
    payload: own.payload,
    spec: own.summary?.spec,
    findings: [...findings, ...pool.findings],
  };
}
