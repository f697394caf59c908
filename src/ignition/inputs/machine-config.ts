import { decode, placeOfKey, unknownKeyMessage } from '../decode.ts';
import type { Diagnostics } from '../diagnostics.ts';
import { type Contents, SELF_CONTAINED } from '../merge.ts';
import { readConfig } from '../read-config.ts';
import type { Config } from '../schema.ts';
import { boolean, list, type Shape, string, type Value } from '../shape.ts';
import { NEWEST_SPEC } from '../spec.ts';
import { PLACE, type SourceLocation } from '../syntax/source-location.ts';
import { foldKey, isBlank } from '../syntax/tree.ts';

export const NEEDS_OPENSHIFT = "can only be applied by OpenShift's own tools; use the pod renderer";

const ROLE_LABEL = 'machineconfiguration.openshift.io/role';
const IMAGE_KEYS = ['osImageURL', 'baseOSExtensionsContainerImage'];
const SPEC_KEYS = ['config', 'kernelArguments', 'fips', 'kernelType', 'extensions', ...IMAGE_KEYS];
const TOP_KEYS = ['apiVersion', 'kind', 'metadata', 'spec', 'status'];
const CONFIG_KEYS = ['ignition', 'passwd', 'storage', 'systemd'];

export function roleOf(document: SourceLocation, review: Diagnostics): string | undefined {
  const place = document.at('metadata', 'labels', ROLE_LABEL);
  const role = decode(string, place, NEWEST_SPEC, review);
  if (!role) return undefined;
  if (/^[\w.-]{1,63}$/.test(role)) return role;
  review.error(place, 'invalid-role', 'must be one name of letters, digits, dots and dashes');
  return undefined;
}

/** The Ignition configs that a MachineConfig amounts to, in the order in which they merge. */
export function readMachineConfig(document: SourceLocation, review: Diagnostics): Config[] {
  const spec = document.at('spec');
  checkKeys(document, TOP_KEYS, review);
  checkKeys(spec, SPEC_KEYS, review);
  refuseOpenShiftFields(spec, review);

  const configs = [readEmbedded(spec.at('config'), review), readKernelArguments(spec, review)];
  if (!configs.some(Boolean)) {
    const message = 'this MachineConfig has no spec.config and no spec.kernelArguments';
    review.warn(document, 'empty-machine-config', message);
  }
  return configs.filter((config) => config !== undefined);
}

/** For the merged config: unless some config says otherwise, a MachineConfig's files overwrite. */
export function overwriteByDefault({ storage }: Config): void {
  const files = storage?.files ?? [];
  for (const [index, file] of files.entries()) {
    if (file.contents && SELF_CONTAINED in file.contents && file.overwrite === undefined) {
      // Listed where a written `overwrite` would be, so that both give the same bytes.
      files[index] = { path: file.path, overwrite: true, ...file };
    }
  }
}

function readEmbedded(place: SourceLocation, review: Diagnostics): Config | undefined {
  const config = isBlank(place.tree) ? undefined : readConfig(place, { review, as: 'input' });
  for (const file of config?.storage?.files ?? []) {
    const contents: Contents | undefined = file.contents;
    if (contents?.source !== undefined) contents[SELF_CONTAINED] = true;
  }
  return config;
}

function readKernelArguments(spec: SourceLocation, review: Diagnostics): Config | undefined {
  const place = spec.at('kernelArguments');
  const shouldExist = new Set<string>();
  decode(list(string), place, NEWEST_SPEC, review)?.forEach((argument, index) => {
    if (shouldExist.has(argument)) {
      const message = 'is repeated, and Ignition sets an argument only once';
      review.warn(place.at(index), 'repeated-argument', message);
    }
    if (argument) shouldExist.add(argument);
  });
  if (shouldExist.size === 0) return undefined;
  const kernelArguments = { [PLACE]: place, shouldExist: [...shouldExist] };
  return { ignition: { version: '3.3.0' }, kernelArguments };
}

function refuseOpenShiftFields(spec: SourceLocation, review: Diagnostics): void {
  const refuse = <S extends Shape>(key: string, shape: S, isSet: (value: Value<S>) => boolean) => {
    const value = decode(shape, spec.at(key), NEWEST_SPEC, review);
    if (value !== undefined && isSet(value)) {
      review.error(spec.at(key), 'needs-openshift', NEEDS_OPENSHIFT);
    }
  };
  refuse('fips', boolean, (fips) => fips);
  refuse('kernelType', string, (type) => type !== '' && type !== 'default');
  refuse('extensions', list(string), (extensions) => extensions.length > 0);
  for (const key of IMAGE_KEYS) refuse(key, string, (image) => image !== '');
}

function checkKeys(place: SourceLocation, known: string[], review: Diagnostics): void {
  const { tree } = place;
  if (tree && tree.kind !== 'object') review.error(place, 'wrong-type', 'must be an object');
  for (const member of tree?.kind === 'object' ? tree.members : []) {
    const { key } = member;
    if (known.some((name) => foldKey(name) === foldKey(key))) continue;
    const home = CONFIG_KEYS.includes(key) ? 'spec.config' : SPEC_KEYS.includes(key) && 'spec';
    const keyPlace = placeOfKey(place, member);
    if (home) review.warn(keyPlace, 'misplaced-key', `ignored here: ${key} belongs under ${home}`);
    else review.warn(keyPlace, 'unknown-key', unknownKeyMessage(key, known));
  }
}
