import { randomUUID } from 'node:crypto';
import { gzipSync } from 'node:zlib';

export const ANNOTATIONS = {
  marker: 'hypershift.openshift.io/ignition-config',
  nodePool: 'hypershift.openshift.io/nodePool',
  upgradeType: 'hypershift.openshift.io/node-pool-upgrade-type',
  generatedAt: 'hypershift.openshift.io/last-token-generation-time',
  expiresAt: 'hypershift.openshift.io/ignition-token-expiration-timestamp',
  reached: 'hypershift.openshift.io/ignition-reached',
};

/** In a patch, null removes a key. */
export type Data = Record<string, string | Buffer | null>;
export type Marks = { [Name in keyof typeof ANNOTATIONS]?: string | null };

/** Compresses and encodes text as HyperShift does for `config` and `payload`. */
export const packed = (text: string | Buffer) => gzipSync(text).toString('base64');

/** The body of a merge patch on a token Secret. */
export function secretPatch(data: Data, marks: Marks = {}) {
  const annotations = Object.entries(marks).map(([name, value]) => [
    ANNOTATIONS[name as keyof Marks],
    value,
  ]);
  const encoded = Object.entries(data).map(([key, value]) => [
    key,
    value === null ? null : Buffer.from(value).toString('base64'),
  ]);
  return {
    metadata: { annotations: Object.fromEntries(annotations) as Record<string, string> },
    data: Object.fromEntries(encoded) as Record<string, string>,
  };
}

/** A token Secret with only the given keys, as someone would type it. */
export function tokenSecret(name: string, data: Data, marks: Marks = {}) {
  const { metadata, ...rest } = secretPatch(data, { marker: 'true', ...marks });
  return { metadata: { name, ...metadata }, ...rest };
}

/** A token Secret as the NodePool controller makes it, but with no `release` unless one is given. */
export function nodePoolSecret(name: string, config: string, data: Data = {}, marks: Marks = {}) {
  return tokenSecret(
    name,
    {
      token: randomUUID(),
      config: packed(config),
      'release-version': '4.19.0',
      'pull-secret-hash': '217e580d',
      'additional-trust-bundle-hash': '811c9dc5',
      'hc-configuration-hash': '77074ba4',
      'cloud-config-hash': '',
      ...data,
    },
    {
      nodePool: 'clusters/workers',
      upgradeType: 'Replace',
      generatedAt: new Date().toISOString().replace('Z', '123456Z'),
      ...marks,
    },
  );
}

/** A Secret's data as text. */
export function dataOf({ data = {} }: { data?: Record<string, string> }): Record<string, string> {
  return Object.fromEntries(
    Object.entries(data).map(([key, value]) => [key, Buffer.from(value, 'base64').toString()]),
  );
}
