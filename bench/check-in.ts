import type { Range } from '../src/ignition/overlay/payload-index.ts';

/** A credential is a JSON object that begins `{"fetch":`, and its signature, both in base64. */
const CREDENTIAL = /eyJmZXRjaCI6[\w-]+\.[\w-]{43}/;

export const CHECK_IN_ENV = { PILOTLIGHT_PUBLIC_URL: 'https://127.0.0.1' };

export function isCredential(text: string): boolean {
  return CREDENTIAL.exec(text)?.[0] === text;
}

/** Finds the check-in credential, which is not compressed even in a gzipped body. */
export function credentialRange(body: Buffer): Range {
  const found = CREDENTIAL.exec(body.toString('latin1'));
  if (!found) throw new Error('the body has no check-in credential');
  return { start: found.index, end: found.index + found[0].length };
}
