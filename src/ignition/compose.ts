import { posix } from 'node:path';
import { compareText } from '../base/compare.ts';
import { Diagnostics } from './diagnostics.ts';
import type { Finding } from './finding.ts';
import type { ConfigFile } from './folder.ts';
import { readDocuments, withoutButane } from './inputs/files.ts';
import { inputsIn } from './inputs/kinds.ts';
import { overwriteByDefault, readMachineConfig } from './inputs/machine-config.ts';
import { type RoleOptions, selectInputs } from './inputs/roles.ts';
import { mergeConfigs } from './merge.ts';
import { checkMerged, writePayload } from './payload.ts';
import { readConfig, replacementOf } from './read-config.ts';
import type { Config } from './schema.ts';
import type { Spec } from './spec.ts';
import { placeOf } from './syntax/source-location.ts';

export interface Composed {
  /** Absent, as is `spec`, if and only if there is an error. */
  payload?: Uint8Array;
  spec?: Spec;
  findings: Finding[];
}

/** Merges a pool's files into a payload. The same files, in any order, give the same bytes. */
export function composePayload(files: ConfigFile[], options: RoleOptions = {}): Composed {
  const review = new Diagnostics();
  const config = composeConfigs(readFiles(files, options, review), review);
  const payload = writePayload(config, review);
  const findings = review.findings();
  return payload ? { payload, spec: config.ignition.version, findings } : { findings };
}

/** The configs in `files`, each validated by itself, in the order in which they merge. */
export function readFiles(
  files: ConfigFile[],
  options: RoleOptions,
  review: Diagnostics,
): Config[] {
  const sorted = withoutButane(files, review).sort((a, b) => compareText(a.name, b.name));
  const inputs = sorted.flatMap((file) =>
    readDocuments(file, review).flatMap((root) =>
      inputsIn(root, posix.basename(file.name), review),
    ),
  );
  const configs = selectInputs(inputs, options, review).flatMap(({ kind, place }) =>
    kind === 'machine-config'
      ? readMachineConfig(place, review)
      : (readConfig(place, { review, as: 'input' }) ?? []),
  );
  if (configs.length === 0 && !review.failed) {
    const message = 'there is no Ignition config or MachineConfig with anything to serve';
    review.error(undefined, 'no-config', message);
  }
  return configs;
}

/** Merges configs that have been read, and validates the result. */
export function composeConfigs(configs: Config[], review: Diagnostics): Config {
  for (const config of configs) reportRemoteReferences(config, configs.length === 1, review);
  const merged = mergeConfigs(configs);
  overwriteByDefault(merged);
  checkMerged(merged, review);
  return merged;
}

function reportRemoteReferences(config: Config, isAlone: boolean, review: Diagnostics): void {
  const unchecked = 'is left for the node to fetch, unchecked; it must be of spec 3';
  const replacement = replacementOf(config);
  if (replacement && isAlone) review.warn(placeOf(replacement), 'remote-replace', unchecked);
  else if (replacement) {
    const message = 'a remote replace would discard every other config; use merge';
    review.error(placeOf(replacement), 'remote-replace', message);
  }
  for (const reference of config.ignition.config?.merge ?? []) {
    review.warn(placeOf(reference), 'remote-merge', `${unchecked}, and is merged last`);
  }
}
