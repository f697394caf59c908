import { posix } from 'node:path';
import { compareText } from '../../base/compare.ts';
import type { File, Node, Storage } from '../schema.ts';
import { LOCATION, locationOf } from '../syntax/source-location.ts';
import type { Context } from './context.ts';
import { findLocal, fitsBudget, withData } from './embed.ts';
import type { TreeEntry, Unreadable } from './local-files.ts';
import type { Butane, ButaneTree } from './schema.ts';

type Link = NonNullable<Storage['links']>[number];

/** Adds the files, links and directories of each of `storage.trees` to the config. */
export function embedTrees({ storage }: Butane, context: Context): void {
  if (!storage?.trees) return;
  const nodes = new Nodes(storage);
  for (const tree of storage.trees) {
    const at = locationOf(tree, 'local');
    const found = findLocal(context.local?.trees, tree.local ?? '', at, context);
    for (const [name, entry] of found ? inWalkOrder(found.entries) : []) {
      const path = posix.join(tree.path ? tree.path : '/', name);
      const size = path.length + (entry.kind === 'file' ? entry.bytes.length : 0);
      if (!fitsBudget(size, at, context)) return;
      if (entry.kind === 'unreadable') {
        context.error(at, 'local-unreadable', `${name} ${entry.reason}`);
      } else if (!nodes.add(path, entry, tree)) {
        const subject = name === '.' ? 'its root' : name;
        const message = `${subject} would replace a file, link or directory of this config`;
        context.error(at, 'tree-conflict', message);
      }
    }
  }
}

/** Puts the root first, and each folder's entries directly after it, sorted by name. */
function inWalkOrder(entries: Map<string, TreeEntry>): [string, TreeEntry][] {
  const sorted = [...entries]
    .map((entry) => ({ entry, key: entry[0].replaceAll('/', '\0') }))
    .sort((a, b) => compareText(a.key, b.key));
  return [['.', { kind: 'folder' }], ...sorted.map(({ entry }) => entry)];
}

/** A config's files, links and directories, by path. */
class Nodes {
  readonly #storage: Storage;
  readonly #files: Map<string | undefined, File>;
  readonly #links: Map<string | undefined, Link>;
  readonly #directories: Set<string | undefined>;

  constructor(storage: Storage) {
    this.#storage = storage;
    this.#files = new Map(storage.files?.map((file) => [file.path, file]));
    this.#links = new Map(storage.links?.map((link) => [link.path, link]));
    this.#directories = new Set(storage.directories?.map(({ path }) => path));
  }

  /**
   * Adds an entry of a tree, or completes the file without contents or the link without a target
   * that has its path. Returns false if anything else has the path.
   */
  add(path: string, entry: Exclude<TreeEntry, Unreadable>, tree: ButaneTree): boolean {
    const { user, group, fileMode, dirMode } = tree;
    const node: Node = { [LOCATION]: tree[LOCATION], path, user, group };
    const isFree = !this.#files.has(path) && !this.#links.has(path) && !this.#directories.has(path);

    if (entry.kind === 'folder') {
      // Ignition creates missing parents, so a directory is listed only to set its owner or mode.
      const settings = [dirMode, user?.id, user?.name, group?.id, group?.name];
      if (settings.every((setting) => setting === undefined)) return true;
      this.#directories.add(path);
      (this.#storage.directories ??= []).push({ ...node, mode: dirMode ?? 0o755 });
      return isFree;
    }
    if (isFree && entry.kind === 'file') {
      this.#files.set(path, node);
      (this.#storage.files ??= []).push(node);
    } else if (isFree) {
      this.#links.set(path, node);
      (this.#storage.links ??= []).push(node);
    }

    if (entry.kind === 'symlink') {
      const link = this.#links.get(path);
      if (!link || link.target) return false;
      link.target = entry.target;
    } else {
      const file = this.#files.get(path);
      if (!file || file.contents?.source) return false;
      file.contents = withData(file.contents, entry.bytes);
      file.mode ??= fileMode ?? (entry.mode & 0o111 ? 0o755 : 0o644);
    }
    return true;
  }
}
