import { posix } from 'node:path';
import type { Finding } from '../ignition/finding.ts';
import {
  belongsToPool,
  isButaneName,
  isPoolName,
  stemOf,
  withoutTemplateSuffix,
} from '../ignition/folder.ts';
import type { FolderEntry, PoolReader } from './pool-reader.ts';

/** A subfolder is searched only to decide on a warning, so a huge one is not searched to its end. */
const MAX_SEARCHED_FOLDERS = 100;

/** Warns of each config, and each subfolder with a config, that nothing in the pool uses. */
export async function unusedFileWarnings(
  passedOver: FolderEntry[],
  used: Set<string>,
  reader: PoolReader,
): Promise<Finding[]> {
  const warnings = new Map<string, Finding>();
  const warn = (file: string, code: string, message: string) =>
    warnings.set(file, { severity: 'warning', code, message, file });
  const files = passedOver.filter(({ isFolder }) => !isFolder).map(({ name }) => name);
  const stems = new Set(files.filter((name) => !isButaneName(name)).map(stemOf));

  for (const { name, isFolder } of passedOver) {
    if (used.has(name)) continue;
    if (!isFolder) {
      if (isButaneName(name) && stems.has(stemOf(name))) continue;
      warn(name, 'not-listed', 'is left out, because the kustomization does not list it');
    } else if (isPoolName(posix.basename(name))) {
      const advice = 'to use it, list its folder under include in pool.yaml';
      await findUnusedConfig(name, used, reader).then(
        (config) => {
          if (config) warn(config, 'subfolder', `is left out, as it is in a subfolder; ${advice}`);
        },
        () => warn(name, 'subfolder', 'is left out; to use it, list it under include in pool.yaml'),
      );
    }
  }
  return [...warnings.values()];
}

async function findUnusedConfig(
  root: string,
  used: Set<string>,
  reader: PoolReader,
): Promise<string | undefined> {
  const folders = [root];
  const searched = new Set<string>();
  for (const folder of folders) {
    const found = (await reader.find(folder)).name;
    if (used.has(found) || searched.has(found)) continue;
    searched.add(found);
    for (const { name, isFolder } of await reader.list(folder)) {
      const path = posix.join(folder, name);
      if (used.has(path) || used.has(posix.join(found, name))) continue;
      if (!isFolder && belongsToPool(withoutTemplateSuffix(name))) return path;
      if (isFolder && isPoolName(name) && folders.length < MAX_SEARCHED_FOLDERS) folders.push(path);
    }
  }
  return undefined;
}
