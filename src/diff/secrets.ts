import { posix } from 'node:path';
import type { Config } from '../ignition/schema.ts';

const SECRET_FIELD = /(^|\.)(passwordHash|keyFile|httpHeaders\[.*\]\.value|custom\.config)(\.|$)/s;
/** An embedded config can hold any secret, in an encoding that no pattern would match. */
const EMBEDDED_CONFIG = /^config\.(merge|replace)/;

const SECRET_TEXTS = [
  /PRIVATE KEY( BLOCK)?-----|AGE-SECRET-KEY-|PuTTY-User-Key-File/,
  // These are the words "PRIVATE KEY" in base64, as a kubeconfig has them, at each alignment.
  /UFJJVkFURSBLRV|BSSVZBVEUgS0VZ|QUklWQVRFIEtFW/,
  /\b(private|preshared)[-_]?key[ \t]*=/i,
  /\$(1|2[abxy]?|5|6|7|g?y|apr1|argon2(?:id|i|d))\$[\w./$=,+]{8}|grub\.pbkdf2\./,
  /"auths"\s*:/,
  /:\/\/[^\s/@:]*:[^\s/@]+@/,
];
/** A signed URL has its credential in the query, and some services take a token as the user. */
const URL_WITH_CREDENTIAL = /^[a-z\d]+:\/\/([^/]*@|[^?]*\?)/i;

const READABLE_BY_OTHERS = 0o044;
const SEARCHABLE_BY_OTHERS = 0o011;

export function isSecretField(path: string): boolean {
  return SECRET_FIELD.test(path);
}

export function isSecretValue(value: string): boolean {
  return URL_WITH_CREDENTIAL.test(value) || holdsSecret(value);
}

export function isSecretData(path: string, data: Buffer): boolean {
  return EMBEDDED_CONFIG.test(path) || holdsSecret(data.toString('latin1'));
}

/** Lists the files that only their owner may read, and the directories that only it may enter. */
export function privatePathsOf(configs: Config[]): string[] {
  const lacking = (bits: number, nodes: { path?: string; mode?: number }[]) =>
    nodes.filter(({ mode }) => typeof mode === 'number' && (mode & bits) === 0);
  return configs
    .flatMap(({ storage }) => [
      ...lacking(READABLE_BY_OTHERS, storage?.files ?? []),
      ...lacking(SEARCHABLE_BY_OTHERS, storage?.directories ?? []),
    ])
    .map(({ path = '' }) => path);
}

/** Whether `matches` holds for a path, or for a directory above it. */
export function isAtOrBelow(path: string, matches: (path: string) => boolean): boolean {
  for (let at = path; at !== posix.dirname(at); at = posix.dirname(at)) {
    if (matches(at)) return true;
  }
  return false;
}

function holdsSecret(text: string): boolean {
  return SECRET_TEXTS.some((pattern) => pattern.test(text));
}
