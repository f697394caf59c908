import { posix } from 'node:path';
import { compareText } from '../../base/compare.ts';
import type { Scope } from '../diagnostics.ts';
import { SPECIAL_BITS, SPECIAL_BITS_SPEC } from '../merge.ts';
import type { Node, Storage } from '../schema.ts';
import { compareSpecs } from '../spec.ts';
import { locationOf, type SourceLocation } from '../syntax/source-location.ts';

export function nodesOf({ directories = [], files = [], links = [] }: Storage = {}): Node[] {
  return [...directories, ...files, ...links];
}

/** Validates files, directories and links, which Ignition calls nodes. */
export function checkNodes(storage: Storage, scope: Scope): void {
  const { directories = [], files = [], links = [] } = storage;
  const nodes = nodesOf(storage);
  for (const node of nodes) {
    checkPath(node.path, locationOf(node, 'path'), scope);
    for (const owner of [node.user, node.group]) {
      if (owner?.id !== undefined && owner.name) {
        scope.error(locationOf(owner), 'owner-id-and-name', 'takes an id or a name, not both');
      }
    }
  }
  for (const node of [...directories, ...files])
    checkMode(node.mode, locationOf(node, 'mode'), scope);
  for (const file of files) {
    if (file.overwrite && file.contents?.source === undefined) {
      const message = 'overwrite needs contents.source; for an empty file, use "data:,"';
      scope.error(locationOf(file, 'overwrite'), 'overwrite-without-source', message);
    }
  }

  const directoryPaths = new Set(directories.map(({ path }) => path));
  for (const link of links) {
    const location = locationOf(link, 'target');
    if (!link.target) scope.error(location, 'required', 'is required');
    else if (link.hard && directoryPaths.has(hardLinkTarget(link))) {
      scope.error(location, 'hard-link-to-directory', 'a hard link cannot point at a directory');
    }
  }
  for (const node of nodesBelow(links, nodes)) {
    const message = 'lies under a link that the config makes; use the path that the link points at';
    scope.error(locationOf(node, 'path'), 'path-under-link', message);
  }
}

/** The path that Ignition looks for among the directories when it validates a hard link. */
export function hardLinkTarget({ path = '', target = '' }: Node & { target?: string }): string {
  return posix.resolve('/', path, target);
}

export function checkPath(path: string | undefined, location: SourceLocation, scope: Scope): void {
  if (!path) scope.error(location, 'required', 'is required');
  else if (!path.startsWith('/')) scope.error(location, 'path-not-absolute', 'must start with /');
  else if (path !== '/' && /\/\.{0,2}(\/|$)/.test(path)) {
    scope.error(location, 'path-not-clean', 'must not end in / or hold //, /./ or /../');
  }
}

/** Returns the nodes whose path leads through one of `parents`. */
export function nodesBelow(parents: Node[], nodes: Node[]): Node[] {
  if (parents.length === 0) return [];
  const prefixes = new Set(parents.filter(({ path }) => path).map(({ path = '' }) => `${path}/`));
  const sorted = nodes
    .map((node) => ({ node, key: `${node.path ?? ''}/` }))
    .sort((a, b) => compareText(a.key, b.key));

  // After sorting, everything below a path directly follows that path.
  const below: Node[] = [];
  let prefix: string | undefined;
  for (const { node, key } of sorted) {
    if (prefix && key !== prefix && key.startsWith(prefix)) below.push(node);
    else if (prefixes.has(key)) prefix = key;
  }
  return below;
}

function checkMode(mode: number | undefined, location: SourceLocation, scope: Scope): void {
  if (mode === undefined) return;
  if (mode < 0 || mode > 0o7777) {
    scope.error(location, 'mode-out-of-range', 'must be from 0 to 4095, which is 07777');
  } else if (mode & SPECIAL_BITS && compareSpecs(scope.spec, SPECIAL_BITS_SPEC) < 0) {
    const message = `its setuid, setgid or sticky bit has no effect before spec ${SPECIAL_BITS_SPEC}`;
    scope.warn(location, 'special-bits-ignored', message);
  }
}
