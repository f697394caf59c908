import { timingSafeEqual } from 'node:crypto';
import { digestOf } from '../../base/digest.ts';
import type { Access } from './route.ts';

/** Kubernetes too writes "in every namespace" as the empty name. */
export const ALL_NAMESPACES = '';

export interface Caller {
  /** The caller's name, for the audit log. */
  name: string;
  /** The default is the server's namespace. */
  may(access: Access, namespace?: string): Promise<boolean>;
  /** Picks the namespaces in which the caller has `access`. A right that is very new may be missed. */
  allowedAmong(access: Access, namespaces: string[]): Promise<string[]>;
}

/** Resolves to undefined for a credential that it does not know. */
export type Login = (credential: string) => Promise<Caller | undefined>;

const ADMIN: Caller = {
  name: 'admin-token',
  may: () => Promise.resolve(true),
  allowedAmong: (_access, namespaces) => Promise.resolve(namespaces),
};

/** Calls `read` for each login, so that a changed token takes effect at once. */
export function adminTokenLogin(read: () => Promise<string>): Login {
  return async (credential) => {
    if (!sameSecret(credential, await read())) return undefined;
    return ADMIN;
  };
}

/** Compares in constant time, whatever the lengths. */
export function sameSecret(a: string, b: string): boolean {
  return timingSafeEqual(Buffer.from(digestOf(a)), Buffer.from(digestOf(b)));
}
