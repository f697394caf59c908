import { unescape } from 'node:querystring';

/** Encodes a login, which is percent-encoded as in a URL, for Basic authentication. */
export function basicCredentials(username: string, password: string): string {
  return Buffer.from(unescape(`${username}:${password}`)).toString('base64');
}
