import { posix } from 'node:path';
import { compareText } from '../../base/compare.ts';
import { SPECIAL_BITS, SPECIAL_BITS_SPEC } from '../merge.ts';
import type { Node, Storage } from '../schema.ts';
import { compareSpecs } from '../spec.ts';
import { placeOf, type SourceLocation } from '../syntax/source-location.ts';
import type { Scope } from './resources.ts';

export function nodesOf({ directories = [], files = [], links = [] }: Storage = {}): Node[] {
  return [...directories, ...files, ...links];
}

/** The rules for files, directories and links. */
export function checkNodes(storage: Storage, scope: Scope): void {
  const { directories = [], files = [], links = [] } = storage;
  const { report } = scope;
  const nodes = nodesOf(storage);
  for (const node of nodes) {
    checkPath(node.path, placeOf(node, 'path'), scope);
    for (const owner of [node.user, node.group]) {
      if (owner?.id !== undefined && owner.name) {
        report.error(placeOf(owner), 'owner-id-and-name', 'takes an id or a name, not both');
      }
    }
  }
  for (const node of [...directories, ...files]) checkMode(node.mode, placeOf(node, 'mode'), scope);
  for (const file of files) {
    if (file.overwrite && file.contents?.source === undefined) {
      const message = 'overwrite needs contents.source; for an empty file, use "data:,"';
      report.error(placeOf(file, 'overwrite'), 'overwrite-without-source', message);
    }
  }

  const directoryPaths = new Set(directories.map(({ path }) => path));
  for (const link of links) {
    const place = placeOf(link, 'target');
    if (!link.target) report.error(place, 'required', 'is required');
    else if (link.hard && directoryPaths.has(posix.resolve('/', link.path ?? '', link.target))) {
      report.error(place, 'hard-link-to-directory', 'a hard link cannot point at a directory');
    }
  }
  for (const node of nodesBelow(links, nodes)) {
    const message = 'lies under a link that the config makes; use the path that the link points at';
    report.error(placeOf(node, 'path'), 'path-under-link', message);
  }
}

export function checkPath(
  path: string | undefined,
  place: SourceLocation,
  { report }: Scope,
): void {
  if (!path) report.error(place, 'required', 'is required');
  else if (!path.startsWith('/')) report.error(place, 'path-not-absolute', 'must start with /');
  else if (path !== '/' && /\/\.{0,2}(\/|$)/.test(path)) {
    report.error(place, 'path-not-clean', 'must not end in / or hold //, /./ or /../');
  }
}

/** Those of `nodes` whose path leads through one of `parents`. */
export function nodesBelow(parents: Node[], nodes: Node[]): Node[] {
  if (parents.length === 0) return [];
  const prefixes = new Set(parents.filter(({ path }) => path).map(({ path = '' }) => `${path}/`));
  const sorted = nodes
    .map((node) => ({ node, key: `${node.path ?? ''}/` }))
    .sort((a, b) => compareText(a.key, b.key));

  // In this order, all that lies below a path comes right after it.
  const below: Node[] = [];
  let prefix: string | undefined;
  for (const { node, key } of sorted) {
    if (prefix && key !== prefix && key.startsWith(prefix)) below.push(node);
    else if (prefixes.has(key)) prefix = key;
  }
  return below;
}

function checkMode(mode: number | undefined, place: SourceLocation, { spec, report }: Scope): void {
  if (mode === undefined) return;
  if (mode < 0 || mode > 0o7777) {
    report.error(place, 'mode-out-of-range', 'must be from 0 to 4095, which is 07777');
  } else if (mode & SPECIAL_BITS && compareSpecs(spec, SPECIAL_BITS_SPEC) < 0) {
    const message = `its setuid, setgid or sticky bit has no effect before spec ${SPECIAL_BITS_SPEC}`;
    report.warn(place, 'special-bits-ignored', message);
  }
}
