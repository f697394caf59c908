import { decodeText } from './text.ts';

export interface ConfigFile {
  name: string;
  bytes: Uint8Array;
  /** Only used to tell that a Butane file is newer than the config made from it. */
  modifiedAtMs?: number;
}

/** Whether a file in a pool's folder is one of its configs, or a Butane source of one. */
export function belongsToPool(fileName: string): boolean {
  const isConfig = /\.(ign|json|ya?ml)$/i.test(fileName) || isButaneName(fileName);
  const isHiddenOrBackup = /^[.#~]/.test(fileName);
  return isConfig && !isHiddenOrBackup && !/^(pool\.ya?ml$|readme\.)/i.test(fileName);
}

/** Butane's earlier names gave its files the extensions `.fcc` and `.rcc`. */
export function isButaneName(fileName: string): boolean {
  return /\.(bu|butane|fcc|rcc)$/i.test(fileName);
}

/**
 * False only if the folder's name cannot select a MachineConfig role, so that folders with equal
 * files may share a render. It parses nothing.
 */
export function mayNameRole(files: ConfigFile[], folderName: string): boolean {
  return files.some(({ bytes }) => {
    const text = withoutEscapes(decodeText(bytes) ?? '');
    return /\/role/i.test(text) && text.includes(folderName);
  });
}

/** A quoted string can spell a role with the escapes of JSON or YAML. */
function withoutEscapes(text: string): string {
  return text.replace(/\\(?:(?:x|u00|U000000)([\da-fA-F]{2})|[\r\n]\s*)/g, (_, code?: string) =>
    code ? String.fromCharCode(parseInt(code, 16)) : '',
  );
}
