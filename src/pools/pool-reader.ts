import type { LocalFile, LocalTree, Unreadable } from '../ignition/butane/local-files.ts';
import type { ConfigFile } from '../ignition/folder.ts';
import type { Inspection } from '../ignition/inspect.ts';

export interface FolderEntry {
  name: string;
  /** A symlink counts as what it points to. */
  isFolder: boolean;
}

/** The keys of a folder's `pool.yaml` that name other files, relative to that folder. */
export interface FolderSettings {
  include?: string[];
  filesDir?: string;
  roles?: string[];
}

/**
 * How `collectFiles` reaches a pool's files. Paths are absolute, or relative to the pool's folder,
 * which is `.`. A method rejects with one line that starts with the path.
 */
export interface PoolReader {
  /** Gives the one name that a file or folder has, by whichever path it is reached. */
  find(path: string): Promise<FolderEntry>;
  /** Lists a folder in name order. */
  list(folder: string): Promise<FolderEntry[]>;
  /** Reads the `pool.yaml` of an included folder. */
  settings(folder: string): Promise<FolderSettings>;
  config(path: string): Promise<ConfigFile>;
  /** Names the file that `localFile` gives for a path, if that may be one in another folder. */
  localName?(path: string): string;
  /** Rejects only if the pool's files are over a limit. So does `localTree`. */
  localFile(path: string): Promise<LocalFile | Unreadable>;
  localTree(path: string): Promise<LocalTree | Unreadable>;
  inspect(file: ConfigFile): Promise<Inspection>;
}
