import type { Condition, KubeObject } from '../../../kube/objects.ts';
import type { IncludeRef } from '../../../pools/ignition-pool/spec.ts';
import type { PoolState } from '../../../pools/pool.ts';

/** The version of an included object that was read. An object that is absent has none. */
export interface IncludedVersion extends IncludeRef {
  resourceVersion?: string | undefined;
}

export interface PoolStatus {
  observedGeneration: number;
  state: PoolState;
  /** The name that the admin API and the command line take. */
  pool: string;
  revision: number | undefined;
  candidate: number | undefined;
  pinned: boolean | undefined;
  digest: string | undefined;
  tokenId: string | undefined;
  userDataSecret: string | undefined;
  warnings: string[] | undefined;
  includes: IncludedVersion[] | undefined;
  conditions: Condition[];
}

/** The `spec` is read with `parseSpec`, since the installed CRD may be laxer than this version. */
export interface IgnitionPool extends KubeObject {
  metadata: KubeObject['metadata'] & { namespace: string; generation: number };
  spec?: Record<string, unknown>;
  status?: Partial<PoolStatus>;
}

/** Why something is not as it should be, in the terms of a condition. */
export interface Problem {
  reason: string;
  message: string;
}

/** Identifies one `spec` of one pool, even if a later pool takes the name. */
export function generationOf({ metadata }: IgnitionPool): string {
  return `${metadata.uid}/${metadata.generation}`;
}
