import { ignoreStatus } from '../../../kube/errors.ts';
import { MANAGED_BY, PREFIX, type Secret } from '../../../kube/objects.ts';
import type { Resource } from '../../../kube/resource.ts';
import { API_VERSION, KIND } from '../../../pools/ignition-pool/spec.ts';
import { hasEntries } from '../secret.ts';
import type { IgnitionPool, Problem } from './object.ts';

const POOL_ANNOTATION = `${PREFIX}user-data-of`;
/** Two servers may select one namespace, and must not undo each other's writes. */
const SERVER_ANNOTATION = `${PREFIX}server-namespace`;

/** Names one pool's user-data Secret. */
export interface UserDataTarget {
  /** The Secrets of the pool's namespace. */
  secrets: Resource<Secret>;
  name: string;
  pool: IgnitionPool;
  serverNamespace: string;
}

export interface WriteResult {
  /** The version that was written or found. */
  resourceVersion: string;
  changed?: boolean;
  problem?: Problem;
}

/** Makes the Secret hold `text`, unless it is someone else's. Labels that others add are kept. */
export async function writeUserData(target: UserDataTarget, text: string): Promise<WriteResult> {
  const { secrets, name, pool } = target;
  const value = Buffer.from(text).toString('base64');
  const format = Buffer.from('ignition').toString('base64');
  // Cluster API reads the first two keys, KubeVirt the third, and OpenShift's Machine API the last.
  const data = { value, format, userdata: value, userData: value };
  const { name: poolName, uid } = pool.metadata;
  const owner = { apiVersion: API_VERSION, kind: KIND, name: poolName, uid, controller: true };

  const present = await secrets.get(name);
  if (!present) {
    const annotations = annotationsFor(target);
    const metadata = { name, labels: MANAGED_BY, annotations, ownerReferences: [owner] };
    return written(await secrets.create({ metadata, type: 'Opaque', data }));
  }
  const { resourceVersion, labels, ownerReferences = [] } = present.metadata;
  if (!isOurs(present, target)) {
    const message = `Secret ${name} exists, and is not this pool's; delete it, or name another in spec.userDataSecret`;
    return { resourceVersion, problem: { reason: 'UserDataConflict', message } };
  }
  const isCurrent =
    hasEntries(present.data, data) &&
    hasEntries(labels, MANAGED_BY) &&
    ownerReferences.some((one) => one.uid === uid);
  if (isCurrent) return { resourceVersion };
  // The Secret may still name a deleted pool of this name as its owner.
  const others = ownerReferences.filter(({ kind }) => kind !== KIND);
  // The API server refuses an object with two controllers.
  const owners = [...others, { ...owner, controller: !others.some((one) => one.controller) }];
  const metadata = { resourceVersion, labels: MANAGED_BY, ownerReferences: owners };
  return written(await secrets.patch(name, { metadata, data }));
}

/** Deletes a Secret that the pool no longer names, since its token would go out of date. */
export async function deleteUserData(target: UserDataTarget): Promise<void> {
  // The name comes from the pool's status, where others may have put one that no Secret can have.
  const present = await target.secrets.get(target.name).catch(ignoreStatus(400));
  if (!present || !isOurs(present, target)) return;
  const { uid, resourceVersion } = present.metadata;
  await target.secrets.delete(target.name, { uid, resourceVersion });
}

function annotationsFor({ pool, serverNamespace }: UserDataTarget): Record<string, string> {
  return { [POOL_ANNOTATION]: pool.metadata.name, [SERVER_ANNOTATION]: serverNamespace };
}

function isOurs({ metadata: { annotations } }: Secret, target: UserDataTarget): boolean {
  return hasEntries(annotations, annotationsFor(target));
}

function written({ metadata: { resourceVersion } }: Secret): WriteResult {
  return { resourceVersion, changed: true };
}
