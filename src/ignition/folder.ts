import { decodeText } from './text.ts';

export interface ConfigFile {
  name: string;
  bytes: Uint8Array;
  /** Only used to tell that a Butane file is newer than the config made from it. */
  modifiedAtMs?: number;
}

/** Whether a file in a pool's folder is one of its configs, or a Butane source of one. */
export function belongsToPool(fileName: string): boolean {
  const isConfig = /\.(ign|json|ya?ml|bu)$/i.test(fileName);
  const isHiddenOrBackup = /^[.#~]/.test(fileName);
  return isConfig && !isHiddenOrBackup && !/^(pool\.ya?ml$|readme\.)/i.test(fileName);
}

/**
 * False only if the folder's name cannot select a MachineConfig role, so that folders with equal
 * files may share a render. It parses nothing.
 */
export function mayNameRole(files: ConfigFile[], folderName: string): boolean {
  return files.some(({ bytes }) => {
    const text = decodeText(bytes) ?? '';
    // An escape can spell either word without the text holding it.
    if (/\\(?:[ux]00[2-7]|x[2-7]|U000000[2-7]|\r?\n)/.test(text)) return true;
    return text.includes('/role') && text.includes(folderName);
  });
}
