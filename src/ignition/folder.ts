import type { LocalFiles } from './butane/local-files.ts';
import { decodeText } from './text.ts';

export interface ConfigFile {
  name: string;
  bytes: Uint8Array;
  /** This time only serves to detect a Butane file that is newer than its converted config. */
  modifiedAtMs?: number;
  /** What the file embeds, if it is Butane. Absent where a config has no folder to read from. */
  local?: LocalFiles;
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
 * Whether the folder's name might select a MachineConfig role. If not, folders with equal files can
 * share a render. This searches the text without parsing it, so it may give false positives.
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
