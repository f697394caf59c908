import type { LocalFiles } from './butane/local-files.ts';
import { decodeText } from './text.ts';

export const SETTINGS_FILE = 'pool.yaml';
/** Advice names both places, because a render does not know which kind of pool it is for. */
export const IN_POOL_SETTINGS = "in pool.yaml or the IgnitionPool's spec";
export const BOOT_TEMPLATE = 'boot.ipxe.tpl';

/** The roles that every cluster has, as opposed to custom ones. */
export const STANDARD_ROLES = ['master', 'worker', 'arbiter'];

/** The roles whose MachineConfig templates a pool gets if its settings name none. */
export function defaultTemplateRoles(poolName: string): string[] {
  return STANDARD_ROLES.includes(poolName) ? [poolName] : ['worker', poolName];
}

/** What the kustomizations that list a file do to the metadata of its MachineConfigs. */
export interface MetadataEdits {
  namePrefix: string;
  nameSuffix: string;
  role?: string | undefined;
}

export interface ConfigFile {
  name: string;
  bytes: Uint8Array;
  /** This time only serves to detect a Butane file that is newer than its converted config. */
  modifiedAtMs?: number;
  /** What the file embeds, if it is Butane. Absent where a config has no folder to read from. */
  local?: LocalFiles;
  /** Each include is a layer. Layers merge in rising order from 0, the default; names order the rest. */
  layer?: number;
  edits?: MetadataEdits;
  /** The roles in the pool's settings. A template carries them, since it is stored without those. */
  roles?: string[];
  /** Set if the file is, or embeds, a key of a Secret. Findings then repeat no word of it. */
  isSecret?: boolean;
}

/** Whether a file in a pool's folder is one of its configs, or a Butane source of one. */
export function belongsToPool(fileName: string): boolean {
  const isConfig =
    /\.(ign|json|ya?ml)$/i.test(fileName) ||
    isButaneName(fileName) ||
    isKustomizationName(fileName);
  const isHiddenOrBackup = /^[.#~]/.test(fileName);
  return isConfig && !isHiddenOrBackup && !/^(pool\.ya?ml$|readme\.)/i.test(fileName);
}

/** Whether a file in a pool's folder is a template, which only machines get. */
export function isTemplateName(fileName: string): boolean {
  return /^[^.#~].*\.tpl$/i.test(fileName);
}

/** Whether a template is the iPXE script of network boot, rather than a config. */
export function isBootTemplate({ name }: Pick<ConfigFile, 'name'>): boolean {
  return name.split('/').at(-1)?.toLowerCase() === BOOT_TEMPLATE;
}

/** Whether a folder of this name can be a pool, or hold configs, rather than belong to a tool. */
export function isPoolName(folderName: string): boolean {
  return !folderName.startsWith('.') && folderName !== 'lost+found';
}

export function isKustomizationName(fileName: string): boolean {
  return /^(kustomization\.ya?ml|Kustomization)$/.test(fileName);
}

/** A template has the format of the config that this name would be. */
export function withoutTemplateSuffix(path: string): string {
  return path.replace(/\.tpl$/i, '');
}

/** The path without its extension, which a Butane file shares with the config made from it. */
export function stemOf(path: string): string {
  return path.replace(/\.\w+$/, '');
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
  return files.some(({ bytes, edits }) => {
    if (edits?.role) return true;
    const text = withoutEscapes(decodeText(bytes) ?? '');
    const hasRole = /\/role|rendered-/i.test(text);
    return hasRole && (STANDARD_ROLES.includes(folderName) || text.includes(folderName));
  });
}

/** A quoted string can spell a role with the escapes of JSON or YAML. */
function withoutEscapes(text: string): string {
  return text.replace(/\\(?:(?:x|u00|U000000)([\da-fA-F]{2})|[\r\n]\s*)/g, (_, code?: string) =>
    code ? String.fromCharCode(parseInt(code, 16)) : '',
  );
}
