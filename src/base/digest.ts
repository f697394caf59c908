import { hash } from 'node:crypto';

export const DIGEST = /^[0-9a-f]{64}$/;

/** Returns the SHA-256 in hex, which identifies a token, a payload or a render input. */
export function digestOf(content: string | Uint8Array): string {
  return hash('sha256', content);
}
