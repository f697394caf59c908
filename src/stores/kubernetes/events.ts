import { digestOf } from '../../base/digest.ts';
import type { EventContent } from '../../kube/events.ts';
import { tokenId } from '../../tokens/token.ts';
import { textAt } from './secret.ts';
import { AS_EXPECTED } from './status.ts';
import type { ParsedSecret } from './token-secret.ts';

export const POOL_DELETED: EventContent = {
  type: 'Normal',
  reason: 'PoolDeleted',
  message: 'The pool was deleted, and its tokens have ended',
};

/** The Events to record for one of our writes to a token Secret. */
export function eventsFor(before: ParsedSecret, after: ParsedSecret): EventContent[] {
  const changes = [tokenEvent(before, after), statusEvent(before, after)];
  return [...changes.flatMap((event) => event ?? []), ...warningEvents(before, after)];
}

/** Events expire, so a warning is recorded again with each new input that still draws it. */
function warningEvents(
  { pool: before }: ParsedSecret,
  { pool: after }: ParsedSecret,
): EventContent[] {
  if (!after.render || after.render.key === before.render?.key) return [];
  return after.render.warnings.map((message) => ({
    type: 'Warning',
    reason: 'ConfigWarning',
    message,
  }));
}

function tokenEvent(
  { pool: before }: ParsedSecret,
  { pool: after }: ParsedSecret,
): EventContent | undefined {
  const [oldToken, token] = [before, after].map(({ keyring }) => keyring.current?.secret);
  if (token === undefined || token === oldToken) return undefined;
  return {
    type: 'Normal',
    reason: oldToken === undefined ? 'TokenMinted' : 'TokenRotated',
    message: `The current token has the id ${tokenId(digestOf(token))}`,
  };
}

function statusEvent(before: ParsedSecret, after: ParsedSecret): EventContent | undefined {
  const [reason, message = ''] = [textAt(after.secret, 'reason'), textAt(after.secret, 'message')];
  const sameReason = reason === textAt(before.secret, 'reason');
  if (reason !== undefined && reason !== AS_EXPECTED) {
    const known = sameReason && message === textAt(before.secret, 'message');
    return known ? undefined : { type: 'Warning', reason, message };
  }
  const { render } = after.pool;
  if (!render || (sameReason && render.digest === before.pool.render?.digest)) return undefined;
  return {
    type: 'Normal',
    reason: 'PayloadReady',
    message: `Serving payload ${render.digest.slice(0, 12)} of ${render.bytes} bytes`,
  };
}
