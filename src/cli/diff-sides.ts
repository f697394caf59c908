// Reads what the two paths of `diff --local` hold, and pairs their pools.
import { stat } from 'node:fs/promises';
import { basename, join, resolve } from 'node:path';
import { PilotlightError } from '../base/errors.ts';
import { causeOf } from '../base/system-errors.ts';
import type { Finding } from '../ignition/finding.ts';
import type { ConfigFile } from '../ignition/folder.ts';
import type { Inventory } from '../machines/inventory/inventory.ts';
import { composeFiles, looksLikePool, readConfigFiles } from './config-paths.ts';
import { loadInventory } from './inventory.ts';
import {
  type LocalRevision,
  type LocalSettings,
  readPoolAt,
  readPools,
} from './local-revisions.ts';
import { targetsWithManifests } from './manifests/folders.ts';
import { ManifestSet } from './manifests/manifest-set.ts';
import { isBareConfig } from './manifests/objects.ts';
import { revisionOfPool } from './manifests/revisions.ts';

/** A pipe can be read only once, so a side holds its files. */
interface FilesSide {
  kind: 'files';
  path: string;
  files: ConfigFile[];
  failures: Finding[];
  inventoryFolder?: string | undefined;
  manifests?: ManifestSet | undefined;
}
export type Side = FilesSide | { kind: 'pool' | 'pools'; path: string; manifests?: undefined };

export interface Pools {
  pools: Map<string, LocalRevision>;
  /** The findings that are about no one pool. */
  findings: Finding[];
}

export async function openSides(oldPath: string, newPath: string): Promise<[Side, Side]> {
  if (oldPath === '-' && newPath === '-') {
    throw new PilotlightError('BadSetting', 'only one of OLD and NEW can be standard input');
  }
  const [from, to] = [await openSide(oldPath), await openSide(newPath)];
  if (!from.manifests && !to.manifests) return [from, to];
  return [await besideManifests(from), await besideManifests(to)];
}

/** Whether a side is a single pool whatever the other one is. */
export function isOnePool({ kind, manifests }: Side): boolean {
  return kind !== 'pools' && !manifests;
}

/** Reads a side as one pool. Of several IgnitionPools, that is the namesake of the other side. */
export async function readOne(
  side: Side,
  other: Side,
  settings: LocalSettings,
): Promise<LocalRevision> {
  if (side.kind !== 'files') return readPoolAt(side.path, other.path, settings);
  const { files, failures, manifests: set } = side;
  if (!set) return composeFiles(files, failures, settings);
  const name = basename(resolve(other.path));
  const wanted = set.named(name).length > 0 ? name : undefined;
  const pool = set.choose(wanted, `${other.path} is one pool, and is not named after just one`);
  const { inventory, findings } = await readBesidePools(side, other, set, settings);
  const revision = await revisionOfPool(pool, set, inventory, settings.roles);
  return { ...revision, findings: [...findings, ...revision.findings] };
}

/** Reads every pool of a side, under the name by which it is paired with one of the other side. */
export async function readAll(side: Side, other: Side, settings: LocalSettings): Promise<Pools> {
  if (side.kind !== 'files' || !side.manifests) return readPools(side.path, settings);
  const set = side.manifests;
  const { inventory, findings } = await readBesidePools(side, other, set, settings);
  const pools = new Map<string, LocalRevision>();
  for (const pool of set.pools) {
    const { name } = pool.object;
    const [own, others] = [namespacesOf(set, name), namespacesOf(other.manifests, name)];
    // A folder, or a manifest without a namespace, stands for its only namesake in any namespace.
    const isUnplaced = other.kind === 'pools' || [...own, ...others].includes(undefined);
    const key = isUnplaced && own.length === 1 && others.length <= 1 ? name : pool.fullName;
    pools.set(key, await revisionOfPool(pool, set, inventory, settings.roles));
  }
  return { pools, findings };
}

async function openSide(path: string, hasPool = false): Promise<Side> {
  if (path !== '-') {
    await stat(path).catch((error: unknown) => {
      throw new PilotlightError('BadSetting', `${path}: ${causeOf(error)}`);
    });
  }
  const [target] = await targetsWithManifests([path], hasPool);
  if (!target || 'folder' in target) {
    return { kind: (await looksLikePool(path)) ? 'pool' : 'pools', path };
  }
  const read = await readConfigFiles(target.files);
  const { inventoryFolder } = target;
  const manifests = ManifestSet.withPools(read.files);
  return { kind: 'files', path, ...read, inventoryFolder, manifests };
}

/** Opposite IgnitionPools, manifests without any are the side before the first, or after the last. */
async function besideManifests(opened: Side): Promise<Side> {
  const side = opened.kind === 'files' ? opened : await openSide(opened.path, true);
  if (side.kind !== 'files' || side.manifests) return side;
  const manifests = new ManifestSet(side.files);
  const isConfig = manifests.manifests.some(({ objects }) => objects.some(isBareConfig));
  return isConfig ? side : { ...side, manifests };
}

/** Manifests that replace the folders of pools have the same machines, unless they bring their own. */
async function readBesidePools(
  { failures, inventoryFolder }: FilesSide,
  other: Side,
  set: ManifestSet,
  { machines }: LocalSettings,
): Promise<{ inventory: Inventory | undefined; findings: Finding[] }> {
  const ofOther = { pools: other.path, pool: join(other.path, '..'), files: undefined }[other.kind];
  const inventory =
    (await loadInventory({ machines, pools: inventoryFolder })) ??
    (await loadInventory({ pools: ofOther }));
  const findings = [...failures, ...set.findingsBesidePools, ...(inventory?.findings ?? [])];
  return { inventory, findings };
}

function namespacesOf(set: ManifestSet | undefined, name: string): (string | undefined)[] {
  const objects = set?.pools.map(({ object }) => object) ?? [];
  return objects.filter((one) => one.name === name).map(({ namespace }) => namespace);
}
