import { posix } from 'node:path';

/** Why a path could not be read, as the end of a sentence about it, such as `does not exist`. */
export interface Unreadable {
  kind: 'unreadable';
  reason: string;
}

export interface LocalFile {
  kind: 'file';
  bytes: Uint8Array;
  /** Only the executable bits matter, and only in a tree. */
  mode: number;
}

export type TreeEntry =
  LocalFile | { kind: 'folder' } | { kind: 'symlink'; target: string } | Unreadable;

export interface LocalTree {
  kind: 'tree';
  /** Everything below the root, in any order, by a path such as `etc/motd`. */
  entries: Map<string, TreeEntry>;
}

/** What a Butane config embeds, by the paths that `localReferences` gives. */
export interface LocalFiles {
  files: Map<string, LocalFile | Unreadable>;
  trees: Map<string, LocalTree | Unreadable>;
}

/**
 * Normalizes a path as written in a config, to one that is relative to the files directory. As in
 * Butane, a leading slash means that directory. Returns undefined for a path that leaves it.
 */
export function localPath(written: string): string | undefined {
  const path = posix.join('.', written, '.');
  return path === '..' || path.startsWith('../') ? undefined : path;
}

/** The Butane keys whose values are paths in the files directory. */
export const LOCAL_KEYS = new Set(['local', 'contents_local', 'ssh_authorized_keys_local']);
