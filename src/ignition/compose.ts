import { posix } from 'node:path';
import { compareText } from '../base/compare.ts';
import { isButane, translateButane } from './butane/translate.ts';
import { Diagnostics, type Report } from './diagnostics.ts';
import type { Finding } from './finding.ts';
import type { ConfigFile } from './folder.ts';
import { withoutConverted } from './inputs/converted.ts';
import { readDocuments } from './inputs/files.ts';
import { settleRepeatedArguments } from './inputs/kernel-arguments.ts';
import { type Input, inputsIn } from './inputs/kinds.ts';
import { overwriteByDefault, readMachineConfig } from './inputs/machine-config.ts';
import { type RoleOptions, selectInputs } from './inputs/roles.ts';
import { mergeConfigs } from './merge.ts';
import { checkMerged, writePayload } from './payload.ts';
import { readConfig, replacementOf } from './read-config.ts';
import type { Config } from './schema.ts';
import type { Spec } from './spec.ts';
import { locationOf, type SourceLocation } from './syntax/source-location.ts';

export interface ComposeOptions extends RoleOptions {
  /** Findings from gathering the files. They are reported with the rest, and an error counts. */
  findings?: Finding[] | undefined;
}

export interface Composed {
  /** `payload` and `spec` are absent exactly when there is an error. */
  payload?: Uint8Array;
  spec?: Spec;
  findings: Finding[];
}

/** Merges a pool's files into a payload. The same files, in any order, give the same bytes. */
export function composePayload(files: ConfigFile[], options: ComposeOptions = {}): Composed {
  const diagnostics = new Diagnostics();
  for (const finding of options.findings ?? []) diagnostics.add(finding);
  const config = composeConfigs(readFiles(files, options, diagnostics), diagnostics);
  const payload = writePayload(config, diagnostics);
  const findings = diagnostics.findings();
  return payload ? { payload, spec: config.ignition.version, findings } : { findings };
}

/** Reads and validates each config in `files`, and returns them in merge order. */
export function readFiles(
  files: ConfigFile[],
  options: RoleOptions,
  diagnostics: Diagnostics,
): Config[] {
  const sorted = withoutConverted(files, diagnostics).sort((a, b) => compareText(a.name, b.name));
  const inputs = sorted.flatMap((file) =>
    inputsOfFile(file, readDocuments(file, diagnostics), diagnostics),
  );
  const configs = readInputs(inputs, options, diagnostics);
  if (configs.length === 0 && !diagnostics.failed) {
    const message = 'there is no Ignition config or MachineConfig with anything to serve';
    diagnostics.error(undefined, 'no-config', message);
  }
  return configs;
}

/** Finds the inputs in a file's documents, and translates those that are Butane. */
export function inputsOfFile(
  file: ConfigFile,
  documents: SourceLocation[],
  diagnostics: Diagnostics,
): Input[] {
  return documents
    .flatMap((root) =>
      isButane(root, file) ? (translateButane(root, file.local, diagnostics) ?? []) : root,
    )
    .flatMap((root) => inputsIn(root, posix.basename(file.name), diagnostics))
    .map((input) => placeInput(input, file));
}

/** Reads and validates the inputs of the chosen roles, and returns them in merge order. */
export function readInputs(
  inputs: Input[],
  options: RoleOptions,
  diagnostics: Diagnostics,
): Config[] {
  return selectInputs(inputs, options, diagnostics).flatMap(({ kind, location }) =>
    kind === 'machine-config'
      ? readMachineConfig(location, diagnostics)
      : (readConfig(location, { diagnostics, as: 'input' }) ?? []),
  );
}

/** Applies what an input takes from the way that its file was included. */
function placeInput(input: Input, { layer, edits }: ConfigFile): Input {
  if (!edits || input.kind !== 'machine-config') return { ...input, layer };
  const name = edits.namePrefix + input.name + edits.nameSuffix;
  return { ...input, layer, name, role: edits.role ?? input.role };
}

/** Merges configs that have been read, and validates the result. */
export function composeConfigs(configs: Config[], diagnostics: Diagnostics): Config {
  for (const config of configs) reportRemoteReferences(config, configs.length === 1, diagnostics);
  const merged = mergeConfigs(configs);
  overwriteByDefault(merged);
  settleRepeatedArguments(merged, configs, diagnostics);
  checkMerged(merged, diagnostics);
  return merged;
}

function reportRemoteReferences(config: Config, isAlone: boolean, report: Report): void {
  const unchecked = 'is left for the node to fetch, unchecked; it must be of spec 3';
  const replacement = replacementOf(config);
  if (replacement && isAlone) report.warn(locationOf(replacement), 'remote-replace', unchecked);
  else if (replacement) {
    const message = 'a remote replace would discard every other config; use merge';
    report.error(locationOf(replacement), 'remote-replace', message);
  }
  for (const reference of config.ignition.config?.merge ?? []) {
    report.warn(locationOf(reference), 'remote-merge', `${unchecked}, and is merged last`);
  }
}
