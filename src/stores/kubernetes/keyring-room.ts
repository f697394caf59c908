import { PilotlightError } from '../../base/errors.ts';
import type { PreviousToken } from '../../pools/token-records.ts';

/** A rotation must leave this much free, so that the revocations after it lose nothing. */
const RESERVED_BYTES = 2048;

/** What a previous token may be reduced to when a Secret is full, from the least loss up. */
const REDUCTIONS: ((token: PreviousToken) => PreviousToken | undefined)[] = [
  (token) => (token.ended === 'expired' ? undefined : token),
  (token) => ({ ...token, issuedAt: undefined }),
  // A forgotten token is refused as unknown.
  (token) => (token.ended === 'revoked' ? undefined : token),
];

/** Throws unless a rotation that leaves `freeBytes` in the Secret `name` may be stored. */
export function checkRoomToRotate(
  name: string,
  previous: PreviousToken[],
  freeBytes: number,
): void {
  const expired = previous.filter(({ ended }) => ended === 'expired');
  if (expired.reduce((sum, token) => sum + sizeOf(token), freeBytes) >= RESERVED_BYTES) return;
  throw new PilotlightError(
    'Conflict',
    `Secret ${name} has no room for another replaced token within its 1 MiB; ` +
      'rotate with a grace of 0, or wait for earlier grace periods to end',
  );
}

/** Frees `bytes` if it can, from the oldest tokens first. Every live token keeps working. */
export function shrink(previous: PreviousToken[], bytes: number): PreviousToken[] {
  let tokens = previous.toReversed();
  let excess = bytes;
  for (const reduce of REDUCTIONS) {
    tokens = tokens.flatMap((token) => {
      if (excess <= 0) return token;
      const reduced = reduce(token);
      excess -= sizeOf(token) - (reduced ? sizeOf(reduced) : 0);
      return reduced ?? [];
    });
  }
  return tokens.reverse();
}

/** Returns the bytes of a token in the record, with the comma after it. */
function sizeOf(token: PreviousToken): number {
  return JSON.stringify(token).length + 1;
}
