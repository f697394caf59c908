import type { Report } from '../diagnostics.ts';
import { nearest } from '../suggest.ts';
import type { SourceLocation } from '../syntax/source-location.ts';
import { childOf, textOf } from '../syntax/tree.ts';
import { BUTANE } from './files.ts';
import { NEEDS_OPENSHIFT, roleOf } from './machine-config.ts';
import { wrappedKindIn } from './wrapped.ts';

/** Kinds that OpenShift's controllers turn into files on a node. */
const OPENSHIFT_KINDS = new Set([
  'ClusterImagePolicy',
  'ContainerRuntimeConfig',
  'ControllerConfig',
  'Image',
  'ImageContentSourcePolicy',
  'ImageDigestMirrorSet',
  'ImagePolicy',
  'ImageTagMirrorSet',
  'KubeletConfig',
  'MachineOSConfig',
  'PerformanceProfile',
]);

/** A document that is to be merged, not yet decoded. */
export interface Input {
  kind: 'ignition' | 'machine-config';
  /** The sort key: `metadata.name`, or else the file name. */
  name: string;
  role?: string;
  /** The layer of its file, which comes before the name in merge order. */
  layer?: number;
  location: SourceLocation;
}

/** Finds the inputs in one document, and reports anything else that it holds. */
export function inputsIn(
  location: SourceLocation,
  fileName: string,
  report: Report,
  defaultKind?: string,
): Input[] {
  const has = (key: string) => childOf(location.tree, key) !== undefined;
  const kind = textOf(childOf(location.tree, 'kind')) ?? defaultKind;

  if (kind === 'MachineConfig') {
    const name = textOf(location.at('metadata', 'name').tree) ?? fileName;
    return [{ kind: 'machine-config', name, role: roleOf(location, report), location }];
  }
  const isVersioned = location.at('ignition', 'version').tree !== undefined;
  if (isVersioned) return [{ kind: 'ignition', name: fileName, location }];

  const items = childOf(location.tree, 'items');
  if (kind?.endsWith('List') && items?.kind === 'list') {
    const list = location.at('items');
    const itemKind = kind.slice(0, -'List'.length) || undefined;
    return items.items.flatMap((_, index) => inputsIn(list.at(index), fileName, report, itemKind));
  }

  if (kind) reportKind(kind, location, report);
  else if (has('variant')) report.error(location, 'butane', BUTANE);
  else if (['ignition', 'passwd', 'storage', 'systemd', 'kernelArguments'].some(has)) {
    return [{ kind: 'ignition', name: fileName, location }];
  } else {
    const message = 'is neither an Ignition config, with ignition.version, nor a MachineConfig';
    report.error(location, 'not-a-config', message);
  }
  return [];
}

function reportKind(kind: string, document: SourceLocation, report: Report): void {
  const location = document.at('kind');
  const wrapped = document.at('data', 'config');
  const isName = /^[A-Za-z][A-Za-z\d]{0,62}$/.test(kind);
  const heldKind = wrappedKindIn(document.tree);
  if (OPENSHIFT_KINDS.has(kind)) {
    report.error(location, 'needs-openshift', `${kind} ${NEEDS_OPENSHIFT}`);
  } else if (nearest(kind, ['MachineConfig'])) {
    report.error(location, 'unknown-kind', 'unknown kind; did you mean MachineConfig?');
  } else if (kind === 'ConfigMap' && textOf(wrapped.tree)?.includes('machineconfiguration.')) {
    const message = `a ${heldKind ?? 'config'} inside a ConfigMap is not read; save it as a file of its own`;
    report.error(wrapped, 'wrapped-config', message);
  } else if (isName && heldKind) {
    const message = `this ${location.isSecret ? 'object' : kind} holds a ${heldKind}, which is not read; save it as a file of its own`;
    report.error(location, 'wrapped-config', message);
  } else if (isName) {
    const message = `${location.isSecret ? 'this kind' : kind} adds nothing to a node's config, and is ignored`;
    report.warn(location, 'kind-ignored', message);
  } else report.error(location, 'unknown-kind', 'is not the name of a kind, such as MachineConfig');
}
