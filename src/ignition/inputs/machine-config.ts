import { decode, locationOfKey, unknownKeyMessage } from '../decode.ts';
import type { Diagnostics, Report } from '../diagnostics.ts';
import { type Contents, SELF_CONTAINED } from '../merge.ts';
import { readConfig } from '../read-config.ts';
import type { Config } from '../schema.ts';
import { boolean, list, type Shape, string, type Value } from '../shape.ts';
import { NEWEST_SPEC } from '../spec.ts';
import type { SourceLocation } from '../syntax/source-location.ts';
import { foldKey, isBlank } from '../syntax/tree.ts';
import { readKernelArguments } from './kernel-arguments.ts';

export const NEEDS_OPENSHIFT = "can only be applied by OpenShift's own tools; use the pod renderer";

export const ROLE_LABEL = 'machineconfiguration.openshift.io/role';
const IMAGE_KEYS = ['osImageURL', 'baseOSExtensionsContainerImage'];
const SPEC_KEYS = ['config', 'kernelArguments', 'fips', 'kernelType', 'extensions', ...IMAGE_KEYS];
const TOP_KEYS = ['apiVersion', 'kind', 'metadata', 'spec', 'status'];
const CONFIG_KEYS = ['ignition', 'passwd', 'storage', 'systemd'];

export function roleOf(document: SourceLocation, report: Report): string | undefined {
  const location = document.at('metadata', 'labels', ROLE_LABEL);
  const role = decode(string, location, NEWEST_SPEC, report);
  if (!role) return undefined;
  if (/^[\w.-]{1,63}$/.test(role)) return role;
  report.error(location, 'invalid-role', 'must be one name of letters, digits, dots and dashes');
  return undefined;
}

/** Converts a MachineConfig to Ignition configs, in merge order. */
export function readMachineConfig(document: SourceLocation, diagnostics: Diagnostics): Config[] {
  const spec = document.at('spec');
  checkKeys(document, TOP_KEYS, diagnostics);
  checkKeys(spec, SPEC_KEYS, diagnostics);
  refuseOpenShiftFields(spec, diagnostics);

  const embedded = readEmbedded(spec.at('config'), diagnostics);
  const configs = [embedded, readKernelArguments(document, diagnostics)];
  if (!configs.some(Boolean)) {
    const message = 'this MachineConfig has no spec.config and no spec.kernelArguments';
    diagnostics.warn(document, 'empty-machine-config', message);
  }
  return configs.filter((config) => config !== undefined);
}

/** Makes a MachineConfig's files overwrite, unless the merged config says otherwise. */
export function overwriteByDefault({ storage }: Config): void {
  const files = storage?.files ?? [];
  for (const [index, file] of files.entries()) {
    if (file.contents && SELF_CONTAINED in file.contents && file.overwrite === undefined) {
      // The key goes where an explicit `overwrite` would be, so that both give the same bytes.
      files[index] = { path: file.path, overwrite: true, ...file };
    }
  }
}

function readEmbedded(location: SourceLocation, diagnostics: Diagnostics): Config | undefined {
  const config = isBlank(location.tree)
    ? undefined
    : readConfig(location, { diagnostics, as: 'input' });
  for (const file of config?.storage?.files ?? []) {
    const contents: Contents | undefined = file.contents;
    if (contents?.source !== undefined) contents[SELF_CONTAINED] = true;
  }
  return config;
}

function refuseOpenShiftFields(spec: SourceLocation, report: Report): void {
  const refuse = <S extends Shape>(key: string, shape: S, isSet: (value: Value<S>) => boolean) => {
    const value = decode(shape, spec.at(key), NEWEST_SPEC, report);
    if (value !== undefined && isSet(value)) {
      report.error(spec.at(key), 'needs-openshift', NEEDS_OPENSHIFT);
    }
  };
  refuse('fips', boolean, (fips) => fips);
  refuse('kernelType', string, (type) => type !== '' && type !== 'default');
  refuse('extensions', list(string), (extensions) => extensions.length > 0);
  for (const key of IMAGE_KEYS) refuse(key, string, (image) => image !== '');
}

function checkKeys(location: SourceLocation, known: string[], report: Report): void {
  const { tree } = location;
  if (tree && tree.kind !== 'object') report.error(location, 'wrong-type', 'must be an object');
  for (const member of tree?.kind === 'object' ? tree.members : []) {
    const { key } = member;
    if (known.some((name) => foldKey(name) === foldKey(key))) continue;
    const section = CONFIG_KEYS.includes(key) ? 'spec.config' : SPEC_KEYS.includes(key) && 'spec';
    const at = locationOfKey(location, member);
    if (section) report.warn(at, 'misplaced-key', `ignored here: ${key} belongs under ${section}`);
    else report.warn(at, 'unknown-key', unknownKeyMessage(key, known));
  }
}
