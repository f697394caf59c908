import { compareText } from '../base/compare.ts';
import { digestOf } from '../base/digest.ts';
import type { ConfigFile } from '../ignition/folder.ts';
import type { Render } from './pool.ts';
import type { Source } from './source.ts';

/** A pool's templates, with the digest of the blob that stores them. */
export interface Templates {
  digest: string;
  files: ConfigFile[];
}

export const NO_TEMPLATES: Templates = { digest: '', files: [] };

const bySource = new WeakMap<Source, Templates>();

export function templatesOfSource(source: Source): Templates {
  const files = 'templates' in source ? source.templates : undefined;
  if (!files?.length) return NO_TEMPLATES;
  const templates = bySource.get(source) ?? { digest: digestOf(encodeTemplates(files)), files };
  bySource.set(source, templates);
  return templates;
}

/**
 * A stored render has no field for its templates, so their digest is the last part of its key.
 * One write of the pool's record therefore changes the payload and the templates together.
 */
export function keyWithTemplates(key: string, { digest }: Templates): string {
  return digest ? `${key}+${digest}` : key;
}

/** Returns the digest of the blob with a render's templates, if it has any. */
export function templatesDigest({ key }: Pick<Render, 'key'>): string | undefined {
  return key.at(-65) === '+' ? key.slice(-64) : undefined;
}

/** Equal templates give equal bytes, whenever and in whichever order their files were read. */
export function encodeTemplates(files: ConfigFile[]): Buffer {
  function replacer(this: Record<string, unknown>, key: string, value: unknown): unknown {
    const original = this[key];
    if (original instanceof Uint8Array) return { base64: Buffer.from(original).toString('base64') };
    if (original instanceof Map) {
      return { map: [...(original as Map<string, unknown>)].sort(([a], [b]) => compareText(a, b)) };
    }
    return key === 'modifiedAtMs' ? undefined : value;
  }
  return Buffer.from(JSON.stringify(files, replacer));
}

export function decodeTemplates(blob: Buffer): ConfigFile[] {
  type Encoded = { base64?: string; map?: [string, unknown][] } | null;
  return JSON.parse(blob.toString(), (_key, value: Encoded) => {
    if (value?.base64 !== undefined) return new Uint8Array(Buffer.from(value.base64, 'base64'));
    return Array.isArray(value?.map) ? new Map(value.map) : value;
  }) as ConfigFile[];
}
