import type { KubeAdmin, KubeObject } from '../support/kube-admin.ts';
import type { Replica } from './replica.ts';

export interface Expected {
  /** The Secrets that the run made itself. */
  ours: Set<string>;
  replicas: Replica[];
  goodConfigs: number;
}

const kindOf = ({ metadata }: KubeObject) => metadata.labels?.['pilotlight.dev/kind'];
const named = (kind: string, objects: KubeObject[]) =>
  objects.map(({ metadata }) => `${kind} ${metadata.name}`);

/**
 * Lists every pod, and every unexpected Secret and Lease. Old payloads, and the Leases that
 * replicas could not delete, are kept for ten minutes, so only their number is checked.
 */
export async function leaksIn(admin: KubeAdmin, namespace: string, expected: Expected) {
  const { ours, replicas, goodConfigs } = expected;
  const [pods, secrets, leases] = await Promise.all(
    ['pods', 'secrets', 'coordination.k8s.io/v1/leases'].map((type) =>
      admin.resource(type, namespace).list(),
    ),
  );
  const made = secrets.filter((it) => !ours.has(it.metadata.name) && kindOf(it) !== 'credential');
  const parts = made.filter((it) => kindOf(it) === 'payload');
  const copies = parts.filter(({ metadata }) => metadata.name.startsWith('pilotlight-blob-'));
  const payloads = parts.filter((it) => !copies.includes(it));
  const revisions = made.filter((it) => kindOf(it) === 'revisions');
  const strays = made.filter((it) => !parts.includes(it) && !revisions.includes(it));
  const listed = leases.filter(({ metadata }) => metadata.name !== 'pilotlight-leader');
  const mayBeListed = replicas.flatMap(({ processes, killed, server }) =>
    processes.filter(
      (it) => it === server || killed.has(it) || it.logs('could not withdraw this replica').length,
    ),
  );
  return [
    ...named('Pod', pods),
    ...named('Secret', [...strays, ...payloads.slice(goodConfigs)]),
    ...named('Secret', [...copies.slice(goodConfigs), ...revisions.slice(ours.size)]),
    ...named('Lease', listed.slice(mayBeListed.length)),
  ];
}
