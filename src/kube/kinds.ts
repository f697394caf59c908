interface KindInfo {
  apiVersion: string;
  kind: string;
  /** A review is a question to the API server: it has no namespace and stores nothing. */
  review?: true;
  clusterScoped?: true;
  /** The kind holds nothing secret, so an error may quote whatever the API server says of it. */
  quotable?: true;
}

const TABLE = {
  secrets: { apiVersion: 'v1', kind: 'Secret' },
  configmaps: { apiVersion: 'v1', kind: 'ConfigMap' },
  pods: { apiVersion: 'v1', kind: 'Pod', quotable: true },
  events: { apiVersion: 'v1', kind: 'Event', quotable: true },
  leases: { apiVersion: 'coordination.k8s.io/v1', kind: 'Lease', quotable: true },
  namespaces: { apiVersion: 'v1', kind: 'Namespace', clusterScoped: true, quotable: true },
  ignitionpools: { apiVersion: 'pilotlight.dev/v1', kind: 'IgnitionPool' },
  hostedcontrolplanes: {
    apiVersion: 'hypershift.openshift.io/v1beta1',
    kind: 'HostedControlPlane',
  },
  tokenreviews: { apiVersion: 'authentication.k8s.io/v1', kind: 'TokenReview', review: true },
  subjectaccessreviews: {
    apiVersion: 'authorization.k8s.io/v1',
    kind: 'SubjectAccessReview',
    review: true,
  },
  selfsubjectaccessreviews: {
    apiVersion: 'authorization.k8s.io/v1',
    kind: 'SelfSubjectAccessReview',
    review: true,
  },
} satisfies Record<string, KindInfo>;

/** A kind of object, as paths and RBAC name it. */
export type Kind = keyof typeof TABLE;
export const KINDS: Record<Kind, KindInfo> = TABLE;

/** Stands in for a namespace, to list and watch a kind in the whole cluster. */
export const ALL_NAMESPACES = '';

/** The API group, which is empty for core kinds. */
export function groupOf(kind: Kind): string {
  return KINDS[kind].apiVersion.split('/').at(-2) ?? '';
}

export function collectionPath(kind: Kind, namespace: string): string {
  const { apiVersion, review, clusterScoped = review } = KINDS[kind];
  const inNamespace = !clusterScoped && namespace !== ALL_NAMESPACES;
  const scope = inNamespace ? `/namespaces/${encodeURIComponent(namespace)}` : '';
  return `/${groupOf(kind) ? 'apis' : 'api'}/${apiVersion}${scope}/${kind}`;
}
