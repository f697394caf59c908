import type { Finding } from '../../ignition/finding.ts';
import type { ConfigFile } from '../../ignition/folder.ts';
import { decodeText } from '../../ignition/text.ts';
import type { Inventory } from '../../machines/inventory/inventory.ts';
import { ManifestSet } from './manifest-set.ts';
import { isBareConfig, type Manifest, readManifest } from './objects.ts';
import { checkPoolSecret, isPoolSecret } from './pool-secrets.ts';
import { STAND_IN } from './stand-ins.ts';

export interface CheckedManifests {
  findings: Finding[];
  /** The names of the files that were read as manifests of pools. */
  read: string[];
  /** The files that are left to be checked as configs. */
  configs: ConfigFile[];
}

/** Checks each IgnitionPool and each pool Secret in the files by itself, as a server would. */
export async function checkManifests(
  files: ConfigFile[],
  inventory: Inventory | undefined,
  roles: string[] | undefined,
): Promise<CheckedManifests> {
  const set = ManifestSet.withPools(files);
  // Any file may hold an object that an IgnitionPool includes.
  const manifests =
    set?.manifests.filter(({ objects }) => objects.length > 0) ?? withSecrets(files);
  const findings = manifests
    .flatMap(({ objects }) => objects.filter(isPoolSecret))
    .flatMap((secret) => checkPoolSecret(secret, inventory));
  findings.push(...(set?.repeats ?? []));
  for (const pool of set?.pools ?? []) {
    const machines = set?.machinesOf(pool, inventory);
    const composed = pool.compose(await pool.source(), roles, machines);
    findings.push(...composed.findings.filter(({ code }) => code !== STAND_IN));
  }
  const done = manifests.filter(({ objects }) => !objects.some(isBareConfig));
  return {
    findings,
    read: manifests.map(({ file }) => file.name),
    configs: files.filter((file) => !done.some((manifest) => manifest.file === file)),
  };
}

function withSecrets(files: ConfigFile[]): Manifest[] {
  return files
    .filter(({ bytes }) => decodeText(bytes)?.includes('Secret'))
    .map(readManifest)
    .filter(({ objects }) => objects.some(isPoolSecret));
}
