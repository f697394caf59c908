// Reads the Kubernetes objects in files of manifests.
import { Diagnostics } from '../../ignition/diagnostics.ts';
import type { Finding } from '../../ignition/finding.ts';
import type { ConfigFile } from '../../ignition/folder.ts';
import { readDocuments } from '../../ignition/inputs/files.ts';
import type { SourceLocation } from '../../ignition/syntax/source-location.ts';
import { textOf } from '../../ignition/syntax/tree.ts';
import { decodeText } from '../../ignition/text.ts';
import { API_VERSION, KIND } from '../../pools/ignition-pool/spec.ts';

const POOL_KIND = /\bkind["']?\s*:\s*["']?IgnitionPool(List)?\b/;
const OWN_GROUP = /\bapiVersion["']?\s*:\s*["']?pilotlight\.dev\//;
const LIST_ITEM = /^items\[\d+\]\.?/;

export interface ManifestObject {
  kind: string | undefined;
  name: string;
  namespace: string | undefined;
  location: SourceLocation;
  /** The lines of the file that holds the object. */
  lines: string[];
}

export interface Manifest {
  file: ConfigFile;
  /** The file's documents, with the items of a List in its place. */
  objects: ManifestObject[];
  /** Why the file cannot be parsed. */
  errors: Finding[];
}

/** Searches the text, so that it holds for a manifest with a syntax error too. */
export function mentionsIgnitionPool({ bytes }: ConfigFile): boolean {
  const text = decodeText(bytes) ?? '';
  return POOL_KIND.test(text) || OWN_GROUP.test(text);
}

/** The API group has no other kind, so a misspelt one is not passed over. */
export function isIgnitionPool({ kind, location }: ManifestObject): boolean {
  return kind === KIND || textOf(location.at('apiVersion').tree) === API_VERSION;
}

export function readManifest(file: ConfigFile): Manifest {
  const diagnostics = new Diagnostics();
  const lines = (decodeText(file.bytes) ?? '').split(/\r\n?|\n/);
  const objects = readDocuments(file, diagnostics).flatMap((root) => objectsIn(root, lines));
  const errors = diagnostics.findings().filter(({ severity }) => severity === 'error');
  return { file, objects, errors };
}

/** Whether a document is a config for nodes, rather than an object that may hold one. */
export function isBareConfig({ kind }: ManifestObject): boolean {
  return kind === undefined || kind === 'MachineConfig';
}

/** Whether SOPS has encrypted the values of an object. */
export function isEncrypted({ location }: ManifestObject): boolean {
  return location.at('sops').tree !== undefined;
}

/** The path starts at the object, also if that is an item of a List. */
export function errorAt(location: SourceLocation, code: string, message: string): Finding {
  const { path, ...position } = location.locate();
  return { severity: 'error', code, message, ...position, path: path?.replace(LIST_ITEM, '') };
}

export function warningAt(location: SourceLocation, code: string, message: string): Finding {
  return { ...errorAt(location, code, message), severity: 'warning' };
}

/** Names the object that a finding is about, since a manifest holds many. */
export function inObject({ kind = '', name }: ManifestObject, finding: Finding): Finding {
  return { ...finding, path: [`${kind} ${name}`.trim(), finding.path].filter(Boolean).join(' > ') };
}

/**
 * Moves a finding about the text of one key to its place in the manifest. `value` is where that text
 * is written; without it, the finding goes to the start of the object.
 */
export function placeFinding(
  finding: Finding,
  object: ManifestObject,
  key: string,
  value?: { location: SourceLocation; isBase64: boolean },
): Finding {
  const { lines } = object;
  const { file, line = 1, column } = (value ?? object).location.locate();
  const outer = inObject(object, { ...finding, file, line, column });
  if (finding.line === undefined || finding.column === undefined) return outer;
  // Only in a literal block does each line of the config have a line in the manifest.
  const isLiteral = value && !value.isBase64 && lines[line - 1]?.[(column ?? 1) - 1] === '|';
  if (!isLiteral)
    return { ...outer, message: `${finding.message} (line ${finding.line} of ${key})` };
  const written = textOf(value.location.tree)?.split('\n')[finding.line - 1] ?? '';
  const indent = Math.max(0, (lines[line + finding.line - 1] ?? '').length - written.length);
  return { ...outer, line: line + finding.line, column: indent + finding.column };
}

export function textsAt({ tree }: SourceLocation): Record<string, string> {
  const members = tree?.kind === 'object' ? tree.members : [];
  return Object.fromEntries(
    members.map(({ key, value }) => [
      key,
      'text' in value && value.kind !== 'null' ? value.text : '',
    ]),
  );
}

function objectsIn(
  location: SourceLocation,
  lines: string[],
  defaultKind?: string,
): ManifestObject[] {
  const kind = textOf(location.at('kind').tree) ?? defaultKind;
  const list = location.at('items');
  if (!kind?.endsWith('List') || list.tree?.kind !== 'list') {
    const { name = '', namespace } = textsAt(location.at('metadata'));
    return [{ kind, name, namespace: namespace === '' ? undefined : namespace, location, lines }];
  }
  const itemKind = kind.slice(0, -'List'.length) || undefined;
  return list.tree.items.flatMap((_, index) => objectsIn(list.at(index), lines, itemKind));
}
