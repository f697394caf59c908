import type {
  V1Condition,
  V1ConfigMap,
  V1Lease,
  V1ObjectMeta,
  V1Secret,
} from '@kubernetes/client-node';

/** The prefix of Pilotlight's labels and annotations. */
export const PREFIX = 'pilotlight.dev/';
/** The label on every object that Pilotlight creates. */
export const MANAGED_BY = { 'app.kubernetes.io/managed-by': 'pilotlight' } as const;

/** One of the client library's `V1*` types as it is on the wire, where times are strings. */
export type Json<T> = T extends Date
  ? string
  : T extends object
    ? { [Key in keyof T]: Json<T[Key]> }
    : T;

/** Identifies one version of one object, even if another object later takes its name. */
export interface Version {
  uid: string;
  resourceVersion: string;
}

export type Metadata = Json<V1ObjectMeta> & Version & { name: string };

/** An object as the API server gives it. The items of a list have no `kind` or `apiVersion`. */
export interface KubeObject {
  apiVersion?: string;
  kind?: string;
  metadata: Metadata;
}

/** A stored object of a `V1*` type, such as `Stored<V1Pod>`. */
export type Stored<T> = KubeObject & Json<Omit<T, keyof KubeObject>>;

/** The values of its `data` are in base64. */
export type Secret = Stored<V1Secret>;
export type ConfigMap = Stored<V1ConfigMap>;
export type Lease = Stored<V1Lease>;

/** The parts of HyperShift's object that Pilotlight reads. */
export interface HostedControlPlane extends KubeObject {
  spec?: { configuration?: { featureGate?: object } };
  status?: { conditions?: Condition[]; versionStatus?: { desired?: { version?: string } } };
}

export type Condition = Partial<Json<V1Condition>>;

/** The current time, with the six decimals that the times of a Lease must have. */
export function microTime(): string {
  return new Date().toISOString().replace('Z', '000Z');
}

/** When an object was last written: by the API server's clock, to the second. */
export function writtenAt({ metadata }: KubeObject): number {
  const { creationTimestamp, managedFields = [] } = metadata;
  const times = [creationTimestamp, ...managedFields.map(({ time }) => time)];
  return Math.max(...times.map((time) => (time ? Date.parse(time) : 0)));
}

/** Resource versions of one kind are etcd revisions. They may pass 2^53, so text is compared. */
export function isNewer(resourceVersion: string, than: string): boolean {
  return resourceVersion.length === than.length
    ? resourceVersion > than
    : resourceVersion.length > than.length;
}
