import { compareText } from '../../base/compare.ts';
import type { Finding } from '../../ignition/finding.ts';
import { belongsToPool, type ConfigFile } from '../../ignition/folder.ts';
import { conversionsIn } from '../../ignition/inputs/converted.ts';
import { folderOf, type IncludedObject } from './object-reader.ts';

const IGNORED_SETTINGS =
  "is ignored; an IgnitionPool's settings, such as include, roles and publish, belong in its spec";
const UNUSED_KEY =
  'is left out: no Butane config embeds it, and it is not named like a config ' +
  '(.bu, .ign, .yaml, .json or .tpl)';

/** Warns of each key that adds nothing to the pool. `read` names the keys that were asked for. */
export function unusedKeyWarnings(
  objects: IncludedObject[],
  read: Set<string>,
  files: ConfigFile[],
): Finding[] {
  const warnings = new Map<string, Finding>();
  const warn = (file: string, code: string, message: string) =>
    warnings.set(file, { severity: 'warning', code, message, file });

  for (const object of objects) {
    if (object.files.size === 0) warn(folderOf(object), 'empty-include', 'has no keys');
    for (const key of [...object.files.keys()].sort(compareText)) {
      const name = `${folderOf(object)}/${key}`;
      // The collector has warned of each config that a kustomization leaves out.
      if (read.has(name) || belongsToPool(key)) continue;
      if (/^pool\.ya?ml$/i.test(key)) warn(name, 'settings-ignored', IGNORED_SETTINGS);
      else warn(name, 'unused-key', UNUSED_KEY);
    }
  }
  // A key has no time of change that could show whether its conversion is current.
  for (const [name, converted] of conversionsIn(files)) {
    const message = `is left out, as ${converted.name} is taken to be made from it; keep only one`;
    warn(name, 'butane-converted', message);
  }
  return [...warnings.values()];
}
