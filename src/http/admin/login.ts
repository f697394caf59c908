import { createHash, timingSafeEqual } from 'node:crypto';
import { PilotlightError } from '../../pools/errors.ts';
import type { Access } from './route.ts';

export interface Caller {
  /** Who it is, for the audit log. */
  name: string;
  may(access: Access): Promise<boolean>;
}

/** Resolves to undefined for a credential that it does not know. */
export type Login = (credential: string) => Promise<Caller | undefined>;

/** `read` is asked each time, so that a changed token holds at once. */
export function adminTokenLogin(read: () => Promise<string>): Login {
  return async (credential) => {
    if (!sameSecret(credential, await read())) return undefined;
    return { name: 'admin-token', may: () => Promise.resolve(true) };
  };
}

export async function identify(logins: Login[], credential: string | undefined): Promise<Caller> {
  if (credential === undefined) {
    throw new PilotlightError('Unauthorized', 'send "Authorization: Bearer <admin token>"');
  }
  for (const login of logins) {
    const caller = await login(credential);
    if (caller) return caller;
  }
  throw new PilotlightError('Unauthorized', 'this is not an admin credential');
}

/** Takes the same time wherever the two differ, and whatever their lengths. */
export function sameSecret(a: string, b: string): boolean {
  const digest = (text: string): Buffer => createHash('sha256').update(text).digest();
  return timingSafeEqual(digest(a), digest(b));
}
