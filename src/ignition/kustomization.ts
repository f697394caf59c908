import type { Diagnostics, Report } from './diagnostics.ts';
import type { Finding } from './finding.ts';
import type { ConfigFile, MetadataEdits } from './folder.ts';
import { readDocuments } from './inputs/files.ts';
import { ROLE_LABEL } from './inputs/machine-config.ts';
import type { SourceLocation } from './syntax/source-location.ts';
import { isBlank, textOf } from './syntax/tree.ts';

const RESOURCE_KEYS = ['resources', 'bases'];
const PATCH_KEYS = ['patches', 'patchesJson6902'];
/** Keys that `editsOf` applies, or that cannot change what a MachineConfig gives a node. */
const ACCEPTED_KEYS = [
  ...['apiVersion', 'kind', 'metadata', 'namespace', 'namePrefix', 'nameSuffix', 'labels'],
  ...['commonLabels', 'commonAnnotations', 'buildMetadata', 'sortOptions', 'images', 'replicas'],
  ...['configMapGenerator', 'secretGenerator', 'generatorOptions', 'crds', 'openapi', 'validators'],
];
const REMOTE = /^([a-z][\w+.-]*:(\/\/|:)|[\w.-]+@[\w.-]+:|github\.com[/:])|\?(ref|version)=/i;
const ADVICE = 'save the output of `kustomize build` in the pool instead';

export interface Kustomization {
  /** The files and folders that it lists, relative to its own folder. */
  resources: { path: string; position: Pick<Finding, 'file' | 'line' | 'column' | 'path'> }[];
  edits: MetadataEdits;
}

/**
 * Reads a kustomization, and reports whatever in it only kustomize can do. Returns undefined if the
 * file holds something else, such as Flux's object of the same kind.
 */
export function readKustomization(
  file: ConfigFile,
  diagnostics: Diagnostics,
): Kustomization | undefined {
  const [root, ...others] = readDocuments(file, diagnostics);
  if (root?.tree?.kind !== 'object' || others.length > 0) return undefined;
  const kind = textOf(root.at('kind').tree) ?? 'Kustomization';
  const isOther = ['spec', 'ignition', 'variant'].some((key) => root.at(key).tree);
  if (isOther || !['Kustomization', 'Component'].includes(kind)) return undefined;

  for (const { key, value } of root.tree.members) {
    if (isBlank(value) || RESOURCE_KEYS.includes(key) || ACCEPTED_KEYS.includes(key)) continue;
    const patches = PATCH_KEYS.includes(key) ? itemsOf(root.at(key)) : [];
    if (patches.length > 0 && patches.every(targetsAnotherKind)) continue;
    const isName = !root.isSecret && /^\w{1,40}$/.test(key);
    diagnostics.error(
      isName ? root.at(key) : root,
      'needs-kustomize',
      `only kustomize can apply ${isName ? key : 'this key'}; ${ADVICE}`,
    );
  }
  const resources = RESOURCE_KEYS.flatMap((key) => resourcesAt(root.at(key), diagnostics));
  return { resources, edits: editsOf(root) };
}

function resourcesAt(list: SourceLocation, report: Report): Kustomization['resources'] {
  if (list.tree && list.tree.kind !== 'list') report.error(list, 'wrong-type', 'must be a list');
  return itemsOf(list).flatMap((item) => {
    const path = textOf(item.tree);
    if (path && !REMOTE.test(path)) return [{ path, position: item.locate() }];
    if (path) report.error(item, 'needs-kustomize', `a remote resource is not fetched; ${ADVICE}`);
    else report.error(item, 'wrong-type', 'must be the name of a file or folder');
    return [];
  });
}

/** A patch's `target.kind` is a regular expression, so only a plain name rules anything out. */
function targetsAnotherKind(patch: SourceLocation): boolean {
  const kind = textOf(patch.at('target', 'kind').tree) ?? '';
  return /^\w+$/.test(kind) && kind !== 'MachineConfig';
}

function editsOf(root: SourceLocation): MetadataEdits {
  const labelSets = itemsOf(root.at('labels')).map((item) => item.at('pairs'));
  const roles = [...labelSets, root.at('commonLabels')].map((labels) => labels.at(ROLE_LABEL));
  return {
    namePrefix: textOf(root.at('namePrefix').tree) ?? '',
    nameSuffix: textOf(root.at('nameSuffix').tree) ?? '',
    role: roles.map(({ tree }) => textOf(tree)).findLast(Boolean),
  };
}

function itemsOf(list: SourceLocation): SourceLocation[] {
  return list.tree?.kind === 'list' ? list.tree.items.map((_, index) => list.at(index)) : [];
}
