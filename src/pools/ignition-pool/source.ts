import { messageOf } from '../../base/errors.ts';
import { errorLine, warningLines } from '../../ignition/engine.ts';
import type { Finding } from '../../ignition/finding.ts';
import { defaultTemplateRoles } from '../../ignition/folder.ts';
import { collectFiles } from '../collect-files.ts';
import type { PoolReader } from '../pool-reader.ts';
import type { Source } from '../source.ts';
import { type IncludedObject, ObjectReader } from './object-reader.ts';
import type { IncludeRef, PoolSpec } from './spec.ts';
import { unusedKeyWarnings } from './unused-keys.ts';

export type { IncludedObject } from './object-reader.ts';

export const NO_CONFIG =
  'the pool has no config: set spec.config, or include an object with a key such as 10-base.bu';

/** The collector names the `pool.yaml` that it takes the includes from, which this pool lacks. */
const INCLUDE_PREFIX = 'pool.yaml: include: ';

/**
 * Reads the source that an IgnitionPool defines. Never rejects: a problem gives an `invalid` source.
 * `name` is its `metadata.name`, and `objects` are in the order of `spec.include`.
 */
export async function sourceOfSpec(
  name: string,
  { config, roles, checkIn, publish }: PoolSpec,
  objects: IncludedObject[],
  inspect: PoolReader['inspect'],
): Promise<Source> {
  try {
    const reader = new ObjectReader(objects, config, inspect);
    // A template cannot take its roles from the name that the server knows, which has a namespace.
    const settings = { ...reader.layout, roles: roles ?? defaultTemplateRoles(name) };
    const collected = await collectFiles(reader, settings);
    const files = collected.files.map((file) => reader.markSecret(file));
    const templates = collected.templates.map((file) => reader.markSecret(file));
    const findings = [
      // An object may be included only to be embedded.
      ...collected.findings.filter(({ code }) => code !== 'empty-include'),
      ...unusedKeyWarnings(objects, reader.read, files),
    ];
    if (files.length === 0) throw new Error(noConfigMessage(findings));
    return {
      kind: 'merge',
      files,
      folderName: name,
      ...(checkIn && { checkIn }),
      ...(publish && { publish }),
      ...(roles && { roles }),
      ...(templates.length > 0 && { templates }),
      ...(findings.length > 0 && { findings }),
    };
  } catch (error) {
    const message = messageOf(error).replace(INCLUDE_PREFIX, '');
    return { kind: 'invalid', renderer: 'merge', message, ...(checkIn && { checkIn }) };
  }
}

/** The keys of a ConfigMap (data and binaryData) or Secret (data) as the API server gives it. */
export function filesOfObject(
  kind: IncludeRef['kind'],
  { data, binaryData }: { data?: Record<string, string>; binaryData?: Record<string, string> },
): Map<string, Uint8Array> {
  const decode = (values: Record<string, string> | undefined, encoding: BufferEncoding) =>
    Object.entries(values ?? {}).map(([key, text]) => [key, Buffer.from(text, encoding)] as const);
  return new Map(
    kind === 'Secret'
      ? decode(data, 'base64')
      : [...decode(data, 'utf8'), ...decode(binaryData, 'base64')],
  );
}

/** The findings usually say why there is no config, such as a key that lacks its extension. */
function noConfigMessage(findings: Finding[]): string {
  return errorLine(findings) || [NO_CONFIG, ...warningLines(findings).slice(0, 3)].join('; ');
}
