import { posix } from 'node:path';
import type { Fields } from '../ignition/shape.ts';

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

/** Whether only its owner may enter a directory. */
export function isPrivateDirectory({ mode }: { mode?: number }): boolean {
  return typeof mode === 'number' && (mode & SEARCHABLE_BY_OTHERS) === 0;
}

/** Whether only its owner may read a file, by its own mode or that of a directory above it. */
export function isPrivateFile({ mode, path }: Fields, privateDirectories: Set<string>): boolean {
  if (typeof mode === 'number' && (mode & READABLE_BY_OTHERS) === 0) return true;
  for (let at = String(path); at !== posix.dirname(at); at = posix.dirname(at)) {
    if (privateDirectories.has(at)) return true;
  }
  return false;
}

function holdsSecret(text: string): boolean {
  return SECRET_TEXTS.some((pattern) => pattern.test(text));
}
