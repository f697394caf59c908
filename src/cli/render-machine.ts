import { basename, join, resolve } from 'node:path';
import { PilotlightError } from '../base/errors.ts';
import type { Composed } from '../ignition/compose.ts';
import { overlayPayload } from '../ignition/overlay/merge.ts';
import { templatesOfSource } from '../pools/templates.ts';
import {
  composeFolderSource,
  type ConfigSettings,
  inFolder,
  readFolder,
  type Target,
} from './config-paths.ts';
import { forMachines, loadInventory } from './inventory.ts';

/** Gives the bytes that a server would send to a machine of the pool. */
export async function composeMachine(
  target: Target,
  name: string,
  settings: ConfigSettings & { machines: string | undefined },
): Promise<Composed> {
  if (!('folder' in target))
    throw new PilotlightError('BadSetting', "--machine: needs a pool's folder");
  const { folder } = target;
  const inventory = await loadInventory({ machines: settings.machines, pools: join(folder, '..') });
  if (!inventory) {
    throw new PilotlightError(
      'BadSetting',
      `--machine: no machines.csv or machines.yaml is beside ${folder}; give --machines`,
    );
  }
  if (inventory.findings.length > 0) return { findings: inventory.findings };
  const machine = inventory.rows.find((row) => row.machine.name === name)?.machine;
  if (!machine) {
    throw new PilotlightError(
      'NotFound',
      `${inventory.file} has no machine ${JSON.stringify(name)}`,
    );
  }
  if (machine.pool !== basename(resolve(folder))) {
    throw new PilotlightError(
      'NotFound',
      `machine ${name} is in pool ${machine.pool}, not in ${folder}`,
    );
  }

  const source = await readFolder(folder, settings);
  const pool = composeFolderSource(folder, source, settings.roles);
  if (!pool.payload) return pool;
  const own = overlayPayload(pool.payload, { machine }, templatesOfSource(source).files);
  const findings = own.findings.map((finding) => inFolder(folder, forMachines(finding, [name])));
  return {
    payload: own.payload,
    spec: own.summary?.spec,
    findings: [...findings, ...pool.findings],
  };
}
