import { mkdir, open, rename, rm, unlink } from 'node:fs/promises';
import { dirname } from 'node:path';
import { hasErrno, isAbsent } from '../../base/system-errors.ts';

// When a function here resolves, its work survives a power cut.

/** Replaces `path` in one step. `tempPath` is an unused path on the same file system. */
export async function replaceFile(
  path: string,
  tempPath: string,
  content: string | Uint8Array,
): Promise<void> {
  const file = await open(tempPath, 'wx', 0o600);
  try {
    await file
      .writeFile(content)
      .then(() => file.sync())
      .finally(() => file.close());
    await rename(tempPath, path);
  } catch (error) {
    await rm(tempPath, { force: true });
    throw error;
  }
  await syncFolder(dirname(path));
}

export async function removeFile(path: string): Promise<void> {
  try {
    await unlink(path);
  } catch (error) {
    if (isAbsent(error)) return;
    throw error;
  }
  await syncFolder(dirname(path));
}

/** Makes a private folder, unless something is there already. Its parent must exist. */
export async function makeFolder(path: string): Promise<void> {
  try {
    await mkdir(path, 0o700);
  } catch (error) {
    if (hasErrno(error, 'EEXIST')) return;
    throw error;
  }
  await syncFolder(dirname(path));
}

/** Makes a private folder, and any missing parents. */
export function makeFolders(path: string): Promise<void> {
  return makeFolder(path).catch(async (error: unknown) => {
    if (!hasErrno(error, 'ENOENT')) throw error;
    await makeFolders(dirname(path));
    await makeFolder(path);
  });
}

async function syncFolder(path: string): Promise<void> {
  const folder = await open(path);
  await folder.sync().finally(() => folder.close());
}
