import { Diagnostics } from '../ignition/diagnostics.ts';
import type { Finding } from '../ignition/finding.ts';
import type { ConfigFile } from '../ignition/folder.ts';
import { readDocuments } from '../ignition/inputs/files.ts';
import type { SourceLocation } from '../ignition/syntax/source-location.ts';
import { textOf } from '../ignition/syntax/tree.ts';
import { decodeText } from '../ignition/text.ts';
import type { Secret } from '../kube/objects.ts';
import type { Inventory } from '../machines/inventory/inventory.ts';
import { isTokenSecret, readTokenSecret } from '../stores/kubernetes/token-secret.ts';
import { composeSource } from './config-paths.ts';
import { machinesOfPool } from './inventory.ts';

export interface CheckedManifests {
  findings: Finding[];
  /** Whether the file also holds configs that are outside any Secret. */
  hasBareConfigs: boolean;
}

/**
 * Checks each pool Secret in a file of Kubernetes manifests as a server would, and passes over the
 * other objects. Returns undefined if the file holds no pool.
 */
export function checkManifests(
  file: ConfigFile,
  inventory?: Inventory,
): CheckedManifests | undefined {
  const text = decodeText(file.bytes) ?? '';
  if (!text.includes('Secret')) return undefined;
  const objects = readDocuments(file, new Diagnostics()).flatMap((root) => objectsIn(root));
  const pools = objects.filter(
    ({ kind, location }) =>
      kind === 'Secret' && (isTokenSecret(metadataOf(location)) || hasMarkerAsLabel(location)),
  );
  if (pools.length === 0) return undefined;
  const lines = text.split(/\r\n?|\n/);
  return {
    findings: pools.flatMap(({ location }) => checkSecret(location, lines, inventory)),
    hasBareConfigs: objects.some(({ kind }) => kind === undefined || kind === 'MachineConfig'),
  };
}

function objectsIn(
  location: SourceLocation,
  defaultKind?: string,
): { kind: string | undefined; location: SourceLocation }[] {
  const kind = textOf(location.at('kind').tree) ?? defaultKind;
  const list = location.at('items');
  if (!kind?.endsWith('List') || list.tree?.kind !== 'list') return [{ kind, location }];
  const itemKind = kind.slice(0, -'List'.length) || undefined;
  return list.tree.items.flatMap((_, index) => objectsIn(list.at(index), itemKind));
}

function checkSecret(document: SourceLocation, lines: string[], inventory?: Inventory): Finding[] {
  const metadata = metadataOf(document);
  if (!isTokenSecret(metadata)) {
    const message = 'a server ignores this Secret, since what marks a pool must be an annotation';
    const position = document.at('metadata', 'labels').locate();
    return [{ severity: 'error', code: 'marker-as-label', message, ...position }];
  }
  const data = textsAt(document.at('data'));
  const malformed = Object.keys(data).filter(
    (key) => !/^[A-Za-z\d+/=\r\n]*$/.test(data[key] ?? ''),
  );
  if (malformed.length > 0) {
    const message = 'is not base64; plain text goes under stringData';
    return malformed.map((key) => ({
      severity: 'error',
      code: 'not-base64',
      message,
      ...document.at('data', key).locate(),
    }));
  }
  for (const [key, text] of Object.entries(textsAt(document.at('stringData')))) {
    data[key] = Buffer.from(text).toString('base64');
  }
  const secret: Secret = { metadata, data, immutable: textsAt(document).immutable === 'true' };

  const { source } = readTokenSecret(secret).pool;
  return composeSource(source, undefined, machinesOfPool(inventory, metadata.name)).findings.map(
    (finding) => {
      const key = finding.file ?? 'config';
      const value = [document.at('stringData', key), document.at('data', key)].find(
        (at) => at.tree,
      );
      const { file, line = 1, column } = (value ?? document).locate();
      const path = [`Secret ${metadata.name}`, finding.path].filter(Boolean).join(' > ');
      const outer = { ...finding, file, line, column, path };
      if (finding.line === undefined || finding.column === undefined) return outer;
      // Only in a literal block does each line of the config have a line in the manifest.
      const isLiteral =
        value?.locate().path?.includes('stringData') && /:\s+\|/.test(lines[line - 1] ?? '');
      if (!isLiteral) {
        return { ...outer, message: `${finding.message} (line ${finding.line} of ${key})` };
      }
      const indent =
        lines
          .slice(line)
          .find((one) => one.trim())
          ?.search(/\S/) ?? 0;
      return { ...outer, line: line + finding.line, column: indent + finding.column };
    },
  );
}

function hasMarkerAsLabel(document: SourceLocation): boolean {
  const labels = textsAt(document.at('metadata', 'labels'));
  return isTokenSecret({ ...metadataOf(document), annotations: labels });
}

function metadataOf(document: SourceLocation): Secret['metadata'] {
  return {
    name: textOf(document.at('metadata', 'name').tree) ?? '',
    annotations: textsAt(document.at('metadata', 'annotations')),
    uid: '',
    resourceVersion: '',
  };
}

function textsAt({ tree }: SourceLocation): Record<string, string> {
  const members = tree?.kind === 'object' ? tree.members : [];
  return Object.fromEntries(
    members.map(({ key, value }) => [
      key,
      'text' in value && value.kind !== 'null' ? value.text : '',
    ]),
  );
}
