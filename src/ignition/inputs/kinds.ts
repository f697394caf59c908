import type { Diagnostics } from '../diagnostics.ts';
import { nearest } from '../suggest.ts';
import type { SourceLocation } from '../syntax/source-location.ts';
import { childOf, textOf } from '../syntax/tree.ts';
import { BUTANE } from './files.ts';
import { NEEDS_OPENSHIFT, roleOf } from './machine-config.ts';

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
  /** What it is ordered by: its `metadata.name`, or else the name of its file. */
  name: string;
  role?: string;
  place: SourceLocation;
}

/** The inputs in one document. Whatever else it holds is reported. */
export function inputsIn(
  place: SourceLocation,
  fileName: string,
  review: Diagnostics,
  listed?: string,
): Input[] {
  const has = (key: string) => childOf(place.tree, key) !== undefined;
  const kind = textOf(childOf(place.tree, 'kind')) ?? listed;

  if (kind === 'MachineConfig') {
    const name = textOf(place.at('metadata', 'name').tree) ?? fileName;
    return [{ kind: 'machine-config', name, role: roleOf(place, review), place }];
  }
  const isVersioned = place.at('ignition', 'version').tree !== undefined;
  if (isVersioned) return [{ kind: 'ignition', name: fileName, place }];

  const items = childOf(place.tree, 'items');
  if (kind?.endsWith('List') && items?.kind === 'list') {
    const list = place.at('items');
    const itemKind = kind.slice(0, -'List'.length) || undefined;
    return items.items.flatMap((_, index) => inputsIn(list.at(index), fileName, review, itemKind));
  }

  if (kind) reportKind(kind, place, review);
  else if (has('variant')) review.error(place, 'butane', BUTANE);
  else if (['ignition', 'passwd', 'storage', 'systemd', 'kernelArguments'].some(has)) {
    return [{ kind: 'ignition', name: fileName, place }];
  } else {
    const message = 'is neither an Ignition config, with ignition.version, nor a MachineConfig';
    review.error(place, 'not-a-config', message);
  }
  return [];
}

function reportKind(kind: string, document: SourceLocation, review: Diagnostics): void {
  const place = document.at('kind');
  const wrapped = document.at('data', 'config');
  if (OPENSHIFT_KINDS.has(kind)) {
    review.error(place, 'needs-openshift', `${kind} ${NEEDS_OPENSHIFT}`);
  } else if (nearest(kind, ['MachineConfig'])) {
    review.error(place, 'unknown-kind', 'unknown kind; did you mean MachineConfig?');
  } else if (kind === 'ConfigMap' && textOf(wrapped.tree)?.includes('machineconfiguration.')) {
    const message = 'a config inside a ConfigMap is not read; save it as a file of its own';
    review.error(wrapped, 'wrapped-config', message);
  } else if (/^[A-Za-z][A-Za-z\d]{0,62}$/.test(kind)) {
    review.warn(place, 'kind-ignored', `${kind} adds nothing to a node's config, and is ignored`);
  } else review.error(place, 'unknown-kind', 'is not the name of a kind, such as MachineConfig');
}
