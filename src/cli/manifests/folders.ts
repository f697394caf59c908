// Tells a folder of manifests from a pool's folder, and from a folder of pools.
import { readdir, stat } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { PilotlightError } from '../../base/errors.ts';
import {
  belongsToPool,
  type ConfigFile,
  isKustomizationName,
  isPoolName,
  SETTINGS_FILE,
} from '../../ignition/folder.ts';
import { decodeText } from '../../ignition/text.ts';
import { isInventoryName } from '../../stores/directory/inventory-file.ts';
import { readConfigFiles, type Target, targetsOf } from '../config-paths.ts';
import { mentionsIgnitionPool, readManifest } from './objects.ts';

const MAX_DEPTH = 4;
const MANIFEST_NAME = /\.(ya?ml|json)$/i;
const NODE_CONFIG = /\b(variant|ignition)["']?\s*:|\bkind["']?\s*:\s*["']?MachineConfig/;
const WRAPPING_KIND = /\bkind["']?\s*:\s*["']?(IgnitionPool|ConfigMap|Secret)/;
const HAS_KIND = /\bkind["']?\s*:/;

interface Scan {
  /** The manifests in the folder and below it. In a pool's folder, the configs do not count. */
  files: ConfigFile[];
  /** The files that should be manifests, whether or not they could be read. */
  paths: string[];
  isPool: boolean;
  hasPoolBelow: boolean;
}

/**
 * Gives the targets of some paths, with each folder of manifests replaced by its files. That needs
 * an IgnitionPool in one of the paths, or `hasPool`. A folder with a config of its own stays a pool.
 */
export async function targetsWithManifests(named: string[], hasPool = false): Promise<Target[]> {
  const targets = await targetsOf(named);
  const scans = new Map<string, Scan>();
  for (const target of targets) {
    if (!('folder' in target)) continue;
    const scan = await scanFolder(target.folder, 0);
    const isDirect = ({ name }: ConfigFile) =>
      join(dirname(name), '.') === join(target.folder, '.');
    const holdsPool = scan.files.filter(isDirect).some(mentionsIgnitionPool);
    const isForPools = scan.isPool || (scan.hasPoolBelow && !holdsPool);
    if (scan.paths.length > 0 && !isForPools) scans.set(target.folder, scan);
  }
  if (scans.size === 0) return targets;
  const loose = targets.flatMap((one) => ('files' in one ? one.files : []));
  const all = [...[...scans.values()].flatMap(({ files }) => files), ...(await readRegular(loose))];
  if (!hasPool && !all.some(mentionsIgnitionPool)) return targets;

  const paths = [...scans.values()].flatMap((scan) => scan.paths);
  refuseKustomization(paths);
  const [inventoryFolder] = scans.keys();
  return [
    ...targets.filter((one) => 'folder' in one && !scans.has(one.folder)),
    { files: [...new Set([...paths, ...loose])], inventoryFolder },
  ];
}

async function scanFolder(folder: string, depth: number): Promise<Scan> {
  const names = (await readdir(folder).catch(() => [])).filter(isPoolName).sort();
  const own: string[] = [];
  const subfolders: string[] = [];
  for (const name of names) {
    const path = join(folder, name);
    const stats = await stat(path).catch(() => undefined);
    if (stats?.isDirectory()) subfolders.push(path);
    else if (stats?.isFile() && isConfigOrManifest(name)) own.push(path);
  }
  const paths = own.filter((path) => MANIFEST_NAME.test(path) || isKustomization(path));
  const { files } = await readConfigFiles(paths);
  const settings = files.find(({ name }) => basename(name) === SETTINGS_FILE);
  // The configs beside a kustomization and an IgnitionPool are what its ConfigMaps are made from.
  const isKustomized = paths.some(isKustomization) && files.some(mentionsIgnitionPool);
  // `pool.yaml` is a natural name for the manifest too, and then the folder is no valid pool.
  const isPool = settings
    ? !HAS_KIND.test(decodeText(settings.bytes) ?? '')
    : !isKustomized && (paths.length < own.length || files.some(holdsNodeConfig));
  if (isPool) {
    const wrapping = files.filter(({ bytes }) => WRAPPING_KIND.test(decodeText(bytes) ?? ''));
    return {
      files: wrapping,
      paths: wrapping.map(({ name }) => name),
      isPool,
      hasPoolBelow: false,
    };
  }

  const scan = { files, paths, isPool, hasPoolBelow: false };
  for (const subfolder of depth < MAX_DEPTH ? subfolders : []) {
    if (basename(subfolder) === 'node_modules') continue;
    const below = await scanFolder(subfolder, depth + 1);
    scan.files.push(...below.files);
    scan.paths.push(...below.paths);
    scan.hasPoolBelow ||= below.isPool;
  }
  return scan;
}

/** Leaves a pipe alone, since it can be read only once. */
async function readRegular(paths: string[]): Promise<ConfigFile[]> {
  const stats = await Promise.all(paths.map((path) => stat(path).catch(() => undefined)));
  return (await readConfigFiles(paths.filter((_, at) => stats[at]?.isFile()))).files;
}

function isKustomization(path: string): boolean {
  return isKustomizationName(basename(path));
}

function isConfigOrManifest(name: string): boolean {
  return name === SETTINGS_FILE || (belongsToPool(name) && !isInventoryName(name));
}

function holdsNodeConfig(file: ConfigFile): boolean {
  const text = decodeText(file.bytes) ?? '';
  // An object of any kind may have a field such as `ignition`, so only parsing tells it from a config.
  if (!HAS_KIND.test(text)) return NODE_CONFIG.test(text);
  return readManifest(file).objects.some(({ kind, location }) =>
    kind ? kind === 'MachineConfig' : (location.at('variant').tree ?? location.at('ignition').tree),
  );
}

/** Its generators and patches decide what the cluster gets, so the files alone would mislead. */
function refuseKustomization(paths: string[]): void {
  const path = paths.find(isKustomization);
  if (path === undefined) return;
  const advice = `give this command the output of \`kubectl kustomize ${dirname(path)}\`, as a file or as -`;
  throw new PilotlightError('BadSetting', `${path}: only kustomize can build this; ${advice}`);
}
