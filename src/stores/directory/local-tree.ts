import type { Dirent } from 'node:fs';
import { readlink } from 'node:fs/promises';
import { inBatches } from '../../base/batches.ts';
import { causeOf } from '../../base/system-errors.ts';
import type {
  LocalFile,
  LocalTree,
  TreeEntry,
  Unreadable,
} from '../../ignition/butane/local-files.ts';
import { FileError, type Found, type PoolFiles, PoolTooLargeError } from './pool-files.ts';

/** Reads a file for Butane's `local`. A failure is left for the translation to report in place. */
export async function readLocalFile(
  files: PoolFiles,
  path: string,
): Promise<LocalFile | Unreadable> {
  try {
    return await fileAt(files, await files.find(path));
  } catch (error) {
    return unreadable(error);
  }
}

/** Reads a folder for Butane's `trees`. As in Butane, symlinks below it are kept and not followed. */
export async function readLocalTree(
  files: PoolFiles,
  path: string,
): Promise<LocalTree | Unreadable> {
  const entries = new Map<string, TreeEntry>();
  const readFolder = async (folder: Found, prefix: string): Promise<void> => {
    const listed = await files.list(folder);
    // The entries get their places first, so that their order does not depend on the disk's speed.
    for (const { name } of listed) entries.set(prefix + name, { kind: 'folder' });
    await inBatches(
      listed.filter((entry) => !entry.isDirectory()),
      async (entry) => {
        entries.set(prefix + entry.name, await leafOf(files, folder, entry).catch(unreadable));
      },
    );
    for (const { name } of listed.filter((entry) => entry.isDirectory())) {
      try {
        await readFolder(await files.findIn(folder, name), `${prefix}${name}/`);
      } catch (error) {
        entries.set(prefix + name, unreadable(error));
      }
    }
  };
  try {
    await readFolder(await files.find(path), '');
    return { kind: 'tree', entries };
  } catch (error) {
    // Which file crosses a limit differs from read to read, and two reads have to agree.
    if (error instanceof PoolTooLargeError) throw new PoolTooLargeError(path, error.limit);
    return unreadable(error);
  }
}

async function leafOf(files: PoolFiles, folder: Found, entry: Dirent): Promise<TreeEntry> {
  if (!entry.isSymbolicLink()) return fileAt(files, await files.findIn(folder, entry.name));
  const target = await readlink(`${folder.real}/${entry.name}`).catch((error: unknown) => {
    throw new FileError(entry.name, causeOf(error));
  });
  return { kind: 'symlink', target };
}

async function fileAt(files: PoolFiles, found: Found): Promise<LocalFile> {
  return { kind: 'file', bytes: await files.read(found), mode: found.stats.mode & 0o111 };
}

function unreadable(error: unknown): Unreadable {
  if (error instanceof FileError) return { kind: 'unreadable', reason: error.reason };
  throw error;
}
