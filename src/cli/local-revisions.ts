// Renders the two sides of `diff --local`, as a server would.
import { readFile } from 'node:fs/promises';
import { basename, join, resolve } from 'node:path';
import { parse } from 'yaml';
import { digestOf } from '../base/digest.ts';
import { isAbsent } from '../base/system-errors.ts';
import { sampleCheckInFor } from '../check-in/unit.ts';
import type { RevisionContent } from '../diff/revisions.ts';
import type { Finding } from '../ignition/finding.ts';
import { SETTINGS_FILE } from '../ignition/folder.ts';
import { decodeText } from '../ignition/text.ts';
import { type Inventory, unknownPools } from '../machines/inventory/inventory.ts';
import type { Machine } from '../pools/machine.ts';
import { templatesOfSource } from '../pools/templates.ts';
import { composeFolderSource, type ConfigSettings, poolsIn, readFolder } from './config-paths.ts';
import { loadInventory, machinesOfPool } from './inventory.ts';

/** What these settings do shows in the payload. */
const RENDERED_SETTINGS = ['include', 'filesDir', 'roles'];

export type LocalSettings = ConfigSettings & { machines: string | undefined };

export interface LocalRevision extends RevisionContent {
  findings: Finding[];
}

/** Reads every pool of a folder. The findings are the inventory's. */
export async function readPools(
  poolsDir: string,
  settings: LocalSettings,
): Promise<{ pools: Map<string, LocalRevision>; findings: Finding[] }> {
  const inventory = await loadInventory({ machines: settings.machines, pools: poolsDir });
  const pools = new Map<string, LocalRevision>();
  for (const folder of await poolsIn(poolsDir, settings)) {
    const name = basename(folder);
    pools.set(name, await readPool(folder, machinesOfPool(inventory, name), settings));
  }
  const findings = inventory
    ? [...inventory.findings, ...unknownPools(inventory, [...pools.keys()])]
    : [];
  return { pools, findings };
}

/** Reads one pool's folder. A copy such as `worker.old` has the machines of `otherPath`. */
export async function readPoolAt(
  path: string,
  otherPath: string,
  settings: LocalSettings,
): Promise<LocalRevision> {
  const inventory = await loadInventory({ machines: settings.machines, pools: join(path, '..') });
  const own = machinesOf(inventory, path);
  const machines = own.length > 0 ? own : machinesOf(inventory, otherPath);
  const pool = await readPool(path, machines, settings);
  return { ...pool, findings: [...pool.findings, ...(inventory?.findings ?? [])] };
}

function machinesOf(inventory: Inventory | undefined, folder: string): Machine[] {
  return machinesOfPool(inventory, basename(resolve(folder)));
}

async function readPool(
  folder: string,
  machines: Machine[],
  settings: LocalSettings,
): Promise<LocalRevision> {
  const source = await readFolder(folder, settings);
  const { payload, findings } = composeFolderSource(folder, source, settings.roles);
  if (source.kind === 'invalid') return { findings };
  const poolSettings = await readSettings(folder);
  if (source.kind === 'url' && source.ca) poolSettings['caFile.digest'] = digestOf(source.ca);
  const templates = templatesOfSource(source).files;
  const checkInConfig = sampleCheckInFor({ source });
  return { payload, templates, machines, settings: poolSettings, checkInConfig, findings };
}

/** Gives the settings as they are written. Reading the pool has shown that they are valid. */
async function readSettings(folder: string): Promise<Record<string, string>> {
  const bytes = await readFile(join(folder, SETTINGS_FILE)).catch((error: unknown) => {
    if (!isAbsent(error)) throw error;
    return Buffer.alloc(0);
  });
  const written = Object.entries((parse(decodeText(bytes) ?? '') as object | null) ?? {});
  const shown = written.filter(([key]) => !RENDERED_SETTINGS.includes(key));
  return Object.fromEntries(shown.map(([key, value]) => [key, String(value)]));
}
