import { isDeepStrictEqual } from 'node:util';
import { ignoreStatus } from '../../../kube/errors.ts';
import { API_VERSION, KIND } from '../../../pools/ignition-pool/spec.ts';
import type { IgnitionPool, PoolStatus } from './object.ts';
import type { IgnitionPools } from './pools.ts';
import { eventsFor } from './status.ts';

/** Writes a whole status, and Events that tell how it has changed. Gives whether it was written. */
export async function writeStatus(
  pools: IgnitionPools,
  object: IgnitionPool,
  status: PoolStatus,
): Promise<boolean> {
  if (isDeepStrictEqual(JSON.parse(JSON.stringify(status)), object.status)) return false;
  if (!(await patchStatus(pools, object, withNulls(status)))) return false;
  const { namespace, name, uid, resourceVersion } = object.metadata;
  const involved = { apiVersion: API_VERSION, kind: KIND, namespace, name, uid, resourceVersion };
  for (const event of eventsFor(object.status, status)) {
    pools.options.events.record(involved, event);
  }
  return true;
}

/** Gives false if the pool has changed or gone, and so nothing was written. */
export async function patchStatus(
  { objects, options }: IgnitionPools,
  { metadata }: IgnitionPool,
  status: object,
): Promise<boolean> {
  // The version keeps a verdict from landing on a later generation, or on a new pool of this name.
  const patch = { metadata: { resourceVersion: metadata.resourceVersion }, status };
  const written = await options.client
    .resource<IgnitionPool>('ignitionpools', metadata.namespace)
    .patch(metadata.name, patch, { subresource: 'status' })
    .catch(ignoreStatus(404, 409));
  if (written) objects.offer(written);
  return written !== undefined;
}

/** A merge patch removes a field only if it is null. */
function withNulls(status: PoolStatus): object {
  return Object.fromEntries(
    Object.entries(status).map(([field, value]: [string, unknown]) => [field, value ?? null]),
  );
}
