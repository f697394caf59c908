import { isIP } from 'node:net';
import type { FastifyRequest } from 'fastify';
import { plainAddress } from '../net/addresses.ts';

const BEARER = /^Bearer[ \t]+(\S.*)$/i;
const MAX_CREDENTIAL_LENGTH = 8192;

/** Says why no payload was served, since the response to a HEAD has no body to say so. */
export const REASON_HEADER = 'pilotlight-reason';
/** `limited` or `unlimited`, for a known token. A proxy may drop it, so absence means nothing. */
export const USES_HEADER = 'pilotlight-token-uses';

/** The credential in `Authorization: Bearer …`, or undefined for any other header. */
export function bearerCredential(header: string | undefined): string | undefined {
  if (header === undefined || header.length > MAX_CREDENTIAL_LENGTH) return undefined;
  return BEARER.exec(header.trim())?.[1];
}

/** Whether `Accept-Encoding` asks for gzip by name. A wildcard is not taken as asking. */
export function asksForGzip(header: string | undefined): boolean {
  if (header === undefined || header === 'identity') return false;
  return header.split(',').some((entry) => {
    const [coding, ...parameters] = entry.split(';').map((part) => part.trim().toLowerCase());
    return coding === 'gzip' && !parameters.some((parameter) => /^q=0(\.0*)?$/.test(parameter));
  });
}

/** Returns the client's address. `X-Forwarded-For` counts only if it holds an IP address. */
export function addressOf({ ip, socket }: FastifyRequest): string {
  return plainAddress(ip === socket.remoteAddress || isIP(ip) ? ip : socket.remoteAddress);
}
