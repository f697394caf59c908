import { gunzipSync } from 'node:zlib';
import { type ConfigFile, isTemplateName } from '../../ignition/folder.ts';
import { MAX_CONFIG_BYTES, mebibytes } from '../../ignition/limits.ts';
import type { FailureTag } from '../../pools/failure-tag.ts';
import type { Source } from '../../pools/source.ts';
import { checkInOfSecret, haveSameCheckIn } from './check-in.ts';
import { haveSamePublishMode, publishModeOfSecret } from './publish-mode.ts';
import { bytesAt, type Secret, textAt } from './secret.ts';
import { unusedConfigKeys, unusedKeyWarning } from './unused-keys.ts';

const HASH_KEYS = {
  pullSecret: 'pull-secret-hash',
  trustBundle: 'additional-trust-bundle-hash',
  configuration: 'hc-configuration-hash',
  cloudConfig: 'cloud-config-hash',
};
const SOURCE_KEYS = ['config', 'release', 'os-stream', ...Object.values(HASH_KEYS)];

/** How HyperShift begins the message for a `config` that it cannot unpack. */
const UNDECODABLE = 'failed to decode and decompress config: ';

const GZIP = Buffer.from([0x1f, 0x8b]);
const GZIP_IN_BASE64 = 'H4sI';

/** Whether two versions of a token Secret have the same source. */
export function haveSameSource(a: Secret, b: Secret): boolean {
  const keys = [...SOURCE_KEYS, ...templateKeys(a), ...templateKeys(b)];
  return (
    keys.every((key) => a.data?.[key] === b.data?.[key]) &&
    haveSameCheckIn(a, b) &&
    haveSamePublishMode(a, b) &&
    unusedConfigKeys(a).join() === unusedConfigKeys(b).join()
  );
}

export function invalidSource(secret: Secret, message: string, tag?: FailureTag): Source {
  const { checkIn } = checkInOfSecret(secret);
  const renderer = textAt(secret, 'release') ? 'pod' : 'merge';
  return { kind: 'invalid', renderer, message, tag, ...(checkIn && { checkIn }) };
}

export function sourceOf(secret: Secret): Source {
  const { problem, ...settings } = { ...publishModeOfSecret(secret), ...checkInOfSecret(secret) };
  if (problem) return invalidSource(secret, problem);
  let config: Buffer | undefined;
  try {
    config = unpack(bytesAt(secret, 'config') ?? Buffer.alloc(0));
  } catch (error) {
    const cause =
      error instanceof RangeError
        ? `it is larger than ${mebibytes(MAX_CONFIG_BYTES)}`
        : 'its gzip data is damaged';
    return invalidSource(secret, UNDECODABLE + cause, 'undecodable-config');
  }

  const release = textAt(secret, 'release');
  const common = { ...templatesIn(secret), ...settings };
  if (release) {
    const hashes = Object.fromEntries(
      Object.entries(HASH_KEYS).map(([input, key]) => [input, textAt(secret, key)]),
    );
    const createdAt = Date.parse(secret.metadata.creationTimestamp ?? '') || 0;
    const osStream = textAt(secret, 'os-stream');
    return { kind: 'pod', release, config, osStream, createdAt, hashes, ...common };
  }
  if (config.length === 0) return invalidSource(secret, 'the Secret has no `config` or `release`');
  const findings = unusedConfigKeys(secret).map(unusedKeyWarning);
  const files = [{ name: 'config', bytes: config }];
  return { kind: 'merge', files, ...common, ...(findings.length > 0 && { findings }) };
}

function templateKeys({ data }: Secret): string[] {
  return Object.keys(data ?? {})
    .filter(isTemplateName)
    .sort();
}

function templatesIn(secret: Secret): { templates?: ConfigFile[] } {
  const templates = templateKeys(secret).map((name) => {
    return { name, bytes: bytesAt(secret, name) ?? Buffer.alloc(0) };
  });
  return templates.length > 0 ? { templates } : {};
}

/** Whether the bytes are base64 of gzip. */
export function isPacked(stored: Buffer): boolean {
  return stored.toString('latin1', 0, 64).trimStart().startsWith(GZIP_IN_BASE64);
}

/** Takes base64 of gzip, bare gzip, or plain text. Throws if the gzip is damaged or too large. */
export function unpack(stored: Buffer): Buffer {
  const bytes = isPacked(stored) ? Buffer.from(stored.toString('latin1'), 'base64') : stored;
  if (!bytes.subarray(0, GZIP.length).equals(GZIP)) return bytes;
  return gunzipSync(bytes, { maxOutputLength: MAX_CONFIG_BYTES });
}
