import { MANAGED_BY, type Metadata, PREFIX, type Secret } from '../../kube/objects.ts';
import { formatOf, type RecordKind } from '../records.ts';

export type { Metadata, Secret };

/** The API server's limit on the values of one Secret together. */
export const MAX_SECRET_BYTES = 1024 * 1024;

/** The data key of Pilotlight's record, in a token Secret or a node token's Secret. */
export const RECORD_KEY = 'pilotlight.json';
export const KIND_LABEL = `${PREFIX}kind`;
export const STATE_LABEL = `${PREFIX}state`;
export const FORMAT_ANNOTATION = `${PREFIX}format`;

/** The values that keys should have, before base64. Null is for a key that should be absent. */
export interface Edits {
  labels?: Record<string, string>;
  annotations?: Record<string, string>;
  data: Record<string, string | Buffer | null>;
}

export function bytesAt(secret: Secret, key: string): Buffer | undefined {
  const value = secret.data?.[key];
  // The API server writes an empty value as null if that is how it was sent.
  return value === undefined ? undefined : Buffer.from(value || '', 'base64');
}

/** The text is trimmed, since a value typed by hand tends to end in a newline. */
export function textAt(secret: Secret, key: string): string | undefined {
  return bytesAt(secret, key)?.toString().trim();
}

/** Whether labels, annotations or data hold every entry of `wanted`, among any others. */
export function hasEntries(
  present: Record<string, string> | undefined,
  wanted: Record<string, string>,
): boolean {
  return Object.entries(wanted).every(([key, value]) => present?.[key] === value);
}

/** Builds a Secret that Pilotlight owns. */
export function ownSecret(
  kind: RecordKind,
  name: string,
  { annotations, data }: Edits,
  labels: Record<string, string> = {},
): object {
  return {
    metadata: {
      name,
      labels: {
        ...MANAGED_BY,
        [KIND_LABEL]: typeof kind === 'string' ? kind : kind.name,
        ...labels,
      },
      annotations: { [FORMAT_ANNOTATION]: String(formatOf(kind)), ...annotations },
    },
    data: Object.fromEntries(encoded(data)),
  };
}

/** A merge patch that only this version of `secret` accepts; undefined if it needs none. */
export function patchFor(secret: Secret, edits: Edits): object | undefined {
  const { metadata } = secret;
  const data = encoded(edits.data).filter(([key, value]) => value !== (secret.data?.[key] ?? null));
  const changed = (field: 'labels' | 'annotations') =>
    Object.entries(edits[field] ?? {}).filter(([key, value]) => value !== metadata[field]?.[key]);
  const [labels, annotations] = [changed('labels'), changed('annotations')];
  if (data.length + labels.length + annotations.length === 0) return undefined;
  return {
    metadata: {
      resourceVersion: metadata.resourceVersion,
      labels: Object.fromEntries(labels),
      annotations: Object.fromEntries(annotations),
    },
    data: Object.fromEntries(data),
  };
}

/** The bytes that would count towards `MAX_SECRET_BYTES` after the edits. */
export function sizeAfter(secret: Secret, data: Edits['data']): number {
  const values = Object.values({ ...secret.data, ...Object.fromEntries(encoded(data)) });
  return values.reduce((sum, value) => sum + Buffer.byteLength(value ?? '', 'base64'), 0);
}

function encoded(data: Edits['data']): [string, string | null][] {
  return Object.entries(data).map(([key, value]) => [
    key,
    value === null ? null : Buffer.from(value).toString('base64'),
  ]);
}
