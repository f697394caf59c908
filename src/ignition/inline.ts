import { createHash } from 'node:crypto';
import { type Gunzip, gunzipSync } from 'node:zlib';
import type { Diagnostics } from './diagnostics.ts';
import { MAX_CONFIG_BYTES, MAX_EXPANDED_BYTES, mebibytes } from './limits.ts';
import type { Resource } from './schema.ts';
import { decodeDataUrl, isDataUrl } from './syntax/data-url.ts';
import { locationOf } from './syntax/source-location.ts';

const GZIP_FIRST_BYTE = 0x1f;
const MAX_DEFLATE_RATIO = 1032;

/**
 * Decodes, decompresses and verifies a `data:` resource as a node would. Returns undefined if the
 * resource is remote or invalid. A malformed URL is reported by the rules, not here.
 */
export function readInline(resource: Resource, diagnostics: Diagnostics): Buffer | undefined {
  const { source, compression, verification = {} } = resource;
  let bytes = isDataUrl(source) ? decodeDataUrl(source) : undefined;
  if (bytes && compression === 'gzip') bytes = gunzip(bytes, resource, diagnostics);

  const [, algorithm, digest] =
    /^(sha256|sha512)-([\da-fA-F]+)$/.exec(verification.hash ?? '') ?? [];
  if (!bytes || !algorithm) return bytes;
  if (createHash(algorithm).update(bytes).digest('hex') === digest?.toLowerCase()) return bytes;
  const data = compression === 'gzip' ? 'the decompressed data' : 'the data';
  const message = `${data} does not match verification.hash${inheritanceNote(resource, 'verification')}`;
  diagnostics.error(locationOf(resource, 'source'), 'hash-mismatch', message);
  return undefined;
}

function gunzip(data: Buffer, resource: Resource, diagnostics: Diagnostics): Buffer | undefined {
  const { budget } = diagnostics;
  if (budget.expandedBytes <= 0 && diagnostics.failed) return undefined;
  const location = locationOf(resource, 'source');
  const maxOutputLength = Math.max(1, Math.min(MAX_CONFIG_BYTES, budget.expandedBytes));
  try {
    const result = gunzipSync(data, { maxOutputLength, info: true }) as unknown;
    const { buffer, engine } = result as { buffer: Buffer; engine: Gunzip };
    budget.expandedBytes -= buffer.length;
    // Node ignores bytes after the gzip data. Ignition does not.
    if (engine.bytesWritten === data.length) return buffer;
  } catch (error) {
    // The size of the partial output is unknown, so the budget is charged the most possible.
    const maxBytes = data[0] === GZIP_FIRST_BYTE ? data.length * MAX_DEFLATE_RATIO : 0;
    budget.expandedBytes -= Math.min(maxOutputLength, maxBytes);
    if (error instanceof RangeError) {
      const [one, all] = [mebibytes(MAX_CONFIG_BYTES), mebibytes(MAX_EXPANDED_BYTES)];
      const message = `gzip data may expand to ${one} each, and ${all} in all`;
      diagnostics.error(location, 'too-large', message);
      return undefined;
    }
  }
  const message = `the data is not valid gzip, as compression says${inheritanceNote(resource, 'compression')}`;
  diagnostics.error(location, 'invalid-gzip', message);
  return undefined;
}

function inheritanceNote(resource: Resource, field: string): string {
  return locationOf(resource, field).tree ? '' : `; ${field} is inherited from an earlier config`;
}
