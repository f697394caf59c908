import { createHash } from 'node:crypto';
import { type Gunzip, gunzipSync } from 'node:zlib';
import type { Diagnostics } from './diagnostics.ts';
import { MAX_CONFIG_BYTES, MAX_EXPANDED_BYTES, mebibytes } from './limits.ts';
import type { Resource } from './schema.ts';
import { decodeDataUrl, isDataUrl } from './syntax/data-url.ts';
import { placeOf } from './syntax/source-location.ts';

const GZIP_FIRST_BYTE = 0x1f;
const MAX_DEFLATE_RATIO = 1032;

/**
 * The bytes that a node gets from a `data:` resource: decoded, decompressed and verified.
 * Undefined if the resource is remote or broken; a bad URL is left for the rules to report.
 */
export function readInline(resource: Resource, review: Diagnostics): Buffer | undefined {
  const { source, compression, verification = {} } = resource;
  let bytes = isDataUrl(source) ? decodeDataUrl(source) : undefined;
  if (bytes && compression === 'gzip') bytes = gunzip(bytes, resource, review);

  const [, algorithm, digest] =
    /^(sha256|sha512)-([\da-fA-F]+)$/.exec(verification.hash ?? '') ?? [];
  if (!bytes || !algorithm) return bytes;
  if (createHash(algorithm).update(bytes).digest('hex') === digest?.toLowerCase()) return bytes;
  const data = compression === 'gzip' ? 'the decompressed data' : 'the data';
  const message = `${data} does not match verification.hash${inheritance(resource, 'verification')}`;
  review.error(placeOf(resource, 'source'), 'hash-mismatch', message);
  return undefined;
}

function gunzip(packed: Buffer, resource: Resource, review: Diagnostics): Buffer | undefined {
  const { allowance } = review;
  if (allowance.expandedBytes <= 0 && review.failed) return undefined;
  const place = placeOf(resource, 'source');
  const maxOutputLength = Math.max(1, Math.min(MAX_CONFIG_BYTES, allowance.expandedBytes));
  try {
    const result = gunzipSync(packed, { maxOutputLength, info: true }) as unknown;
    const { buffer, engine } = result as { buffer: Buffer; engine: Gunzip };
    allowance.expandedBytes -= buffer.length;
    // Node ignores bytes after the gzip data. Ignition does not.
    if (engine.bytesWritten === packed.length) return buffer;
  } catch (error) {
    // How much came out before the failure is not known, so charge the most that deflate can give.
    const mostBytes = packed[0] === GZIP_FIRST_BYTE ? packed.length * MAX_DEFLATE_RATIO : 0;
    allowance.expandedBytes -= Math.min(maxOutputLength, mostBytes);
    if (error instanceof RangeError) {
      const [one, all] = [mebibytes(MAX_CONFIG_BYTES), mebibytes(MAX_EXPANDED_BYTES)];
      review.error(place, 'too-large', `gzip data may expand to ${one} each, and ${all} in all`);
      return undefined;
    }
  }
  const message = `the data is not valid gzip, as compression says${inheritance(resource, 'compression')}`;
  review.error(place, 'invalid-gzip', message);
  return undefined;
}

function inheritance(resource: Resource, field: string): string {
  return placeOf(resource, field).tree ? '' : `; ${field} is inherited from an earlier config`;
}
