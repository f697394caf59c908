import { timingSafeEqual } from 'node:crypto';
import { digestOf } from '../../base/digest.ts';
import type { Access } from './route.ts';

export interface Caller {
  /** The caller's name, for the audit log. */
  name: string;
  may(access: Access): Promise<boolean>;
}

/** Resolves to undefined for a credential that it does not know. */
export type Login = (credential: string) => Promise<Caller | undefined>;

/** Calls `read` for each login, so that a changed token takes effect at once. */
export function adminTokenLogin(read: () => Promise<string>): Login {
  return async (credential) => {
    if (!sameSecret(credential, await read())) return undefined;
    return { name: 'admin-token', may: () => Promise.resolve(true) };
  };
}

/** Compares in constant time, whatever the lengths. */
export function sameSecret(a: string, b: string): boolean {
  return timingSafeEqual(Buffer.from(digestOf(a)), Buffer.from(digestOf(b)));
}
