import { hasTag } from '../../pools/failure-tag.ts';
import type { Failure, Pool } from '../../pools/pool.ts';
import { inPlacePayload, type InPlaceSources } from './in-place.ts';
import { type Edits, MAX_SECRET_BYTES, type Secret, sizeAfter, textAt } from './secret.ts';
import { MAX_MESSAGE_LENGTH, STATUS_BYTES, UPGRADE_TYPE } from './token-secret.ts';

export const AS_EXPECTED = 'AsExpected';

/** How HyperShift begins the message for every failure but an undecodable config. */
const NOT_GENERATED = 'failed to generate payload: error getting ignition payload: ';
const SUCCESS = { reason: AS_EXPECTED, message: 'Payload generated successfully' };
const TOO_LARGE = {
  reason: 'PayloadTooLarge',
  message:
    'the payload is served to new nodes, but the copy for in-place upgrades does not fit ' +
    'in the 1 MiB that a Secret can hold',
};

/**
 * The keys that HyperShift's controllers read: `reason`, `message` and `payload`.
 * `record` is written in the same patch, and counts towards the size limit too.
 */
export async function statusEdits(
  secret: Secret,
  pool: Pool,
  record: Edits['data'],
  sources: InPlaceSources,
): Promise<Edits['data']> {
  const status = statusOf(secret, pool);
  const upgradeType = secret.metadata.annotations?.[UPGRADE_TYPE];
  if (upgradeType === 'Replace') return { ...status, payload: null };
  if (upgradeType !== 'InPlace' || !pool.render) return status;

  const payload = await inPlacePayload(secret, pool, sources);
  // The copy of an earlier render would upgrade nodes to the wrong config.
  if (payload === undefined) return { ...status, payload: null };
  const size = sizeAfter(secret, { ...record, payload, reason: null, message: null });
  if (size + STATUS_BYTES <= MAX_SECRET_BYTES) return { ...status, payload };
  return { ...(status.reason === AS_EXPECTED ? TOO_LARGE : status), payload: null };
}

function statusOf(secret: Secret, { failure, render, managed }: Pool): Edits['data'] {
  // Every edit of a cluster's configuration makes an input lag for a moment. Any other reason
  // would then mark the NodePool's payload as invalid, although it is being served.
  if (render && failure?.code === 'InputPending') return SUCCESS;
  if (failure) return statusOfFailure(failure, managed);
  if (render) return SUCCESS;
  // Until our first render, another server's success is kept. Its failure may be out of date.
  return textAt(secret, 'reason') === AS_EXPECTED ? {} : { reason: null, message: null };
}

function statusOfFailure(failure: Failure, hasNodePool = false): Edits['data'] {
  const hasPrefix = hasNodePool && !hasTag(failure, 'undecodable-config');
  const text = (hasPrefix ? NOT_GENERATED : '') + failure.message;
  return {
    reason: awaitsCloudConfig(failure) ? 'CloudConfigPending' : failure.code,
    message: text.slice(0, MAX_MESSAGE_LENGTH).trim(),
  };
}

/** A failure that version 0.1.0 stored has no tag, and is known by its message. */
function awaitsCloudConfig(failure: Failure): boolean {
  if (hasTag(failure, 'cloud-config')) return true;
  return (
    failure.code === 'InputPending' && failure.message.startsWith('cloud config hash mismatch')
  );
}
