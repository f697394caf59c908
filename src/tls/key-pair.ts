import { createPrivateKey, X509Certificate } from 'node:crypto';
import type { KeyPair } from '../pools/store.ts';

/** Whether both halves can be read, and the key is that of the certificate. */
export function isSoundPair({ cert, key }: KeyPair): boolean {
  try {
    return new X509Certificate(cert).checkPrivateKey(createPrivateKey(key));
  } catch {
    return false;
  }
}
