import { digestOf } from '../../base/digest.ts';
import type { Report } from '../../kube/events.ts';
import { tokenId } from '../../tokens/token.ts';
import { textAt } from './secret.ts';
import { AS_EXPECTED } from './status.ts';
import type { Reading } from './token-secret.ts';

export const DELETED: Report = {
  type: 'Normal',
  reason: 'PoolDeleted',
  message: 'The pool was deleted, and its tokens have ended',
};

/** The Events that one write of ours to a token Secret calls for. */
export function reportsOn(before: Reading, after: Reading): Report[] {
  return [tokenReport(before, after), statusReport(before, after)].filter(
    (one) => one !== undefined,
  );
}

function tokenReport({ pool: before }: Reading, { pool: after }: Reading): Report | undefined {
  const [was, is] = [before.keyring.current?.secret, after.keyring.current?.secret];
  if (is === undefined || is === was) return undefined;
  return {
    type: 'Normal',
    reason: was === undefined ? 'TokenMinted' : 'TokenRotated',
    message: `The current token has the id ${tokenId(digestOf(is))}`,
  };
}

function statusReport(before: Reading, after: Reading): Report | undefined {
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
