import type { KubeClient } from '../../../kube/client.ts';
import type { ConfigMap, Secret } from '../../../kube/objects.ts';
import { filesOfObject, type IncludedObject } from '../../../pools/ignition-pool/source.ts';
import type { IncludeRef } from '../../../pools/ignition-pool/spec.ts';
import { RESOURCES } from './object-watches.ts';
import type { IncludedVersion, Problem } from './object.ts';
import { type OwnSecrets, whyNotIncludable } from './own-secrets.ts';

export interface Includes {
  objects: IncludedObject[];
  versions: IncludedVersion[];
  /** Names every object that is absent, or that a pool may not include. */
  problem?: Problem | undefined;
}

/** Reads the objects that a pool includes, which are always in the pool's own namespace. */
export async function readIncludes(
  client: KubeClient,
  namespace: string,
  refs: IncludeRef[],
  ownSecrets: OwnSecrets,
): Promise<Includes> {
  const own = namespace === client.namespace ? ownSecrets : undefined;
  const objects: IncludedObject[] = [];
  const versions: IncludedVersion[] = [];
  const absent: string[] = [];
  const refused: string[] = [];
  for (const ref of refs) {
    const { kind, name } = ref;
    const object = await client.resource<ConfigMap | Secret>(RESOURCES[kind], namespace).get(name);
    versions.push({ ...ref, resourceVersion: object?.metadata.resourceVersion });
    const why = object && kind === 'Secret' ? await whyNotIncludable(object, own) : undefined;
    if (!object) absent.push(`${kind} ${name} does not exist`);
    else if (why) refused.push(`${kind} ${name} cannot be included: ${why}`);
    else objects.push({ ...ref, files: filesOfObject(kind, object) });
  }
  const causes = [...refused, ...absent];
  if (causes.length === 0) return { objects, versions };
  const reason = refused.length > 0 ? 'InvalidConfig' : 'InputMissing';
  return { objects, versions, problem: { reason, message: `spec.include: ${causes.join('; ')}` } };
}
