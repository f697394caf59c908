import { createHmac, timingSafeEqual } from 'node:crypto';
import * as z from 'zod';
import { tryParseJson } from '../base/json.ts';
import { fetchSchema } from '../delivery/fetch.ts';

const claimSchema = z.object({
  fetch: fetchSchema,
  /** The digest of the token that ends with the check-in. */
  ends: z.string().optional(),
});

/** All that a replica needs to know of a check-in, even if it never heard of the fetch. */
export type Claim = z.output<typeof claimSchema>;

export function signClaim(claim: Claim, key: string): string {
  const body = Buffer.from(JSON.stringify(claim)).toString('base64url');
  return `${body}.${signatureOf(body, key)}`;
}

/** Returns undefined unless the credential was made with this key. */
export function verifyClaim(credential: string, key: string): Claim | undefined {
  const [body = ''] = credential.split('.', 1);
  const given = Buffer.from(credential);
  const expected = Buffer.from(`${body}.${signatureOf(body, key)}`);
  if (given.length !== expected.length || !timingSafeEqual(given, expected)) return undefined;
  return claimSchema.safeParse(tryParseJson(Buffer.from(body, 'base64url').toString())).data;
}

function signatureOf(body: string, key: string): string {
  return createHmac('sha256', key).update(body).digest('base64url');
}
