import type { KubeAdmin, KubeObject } from '../support/kube-admin.ts';
import type { Replica } from './replica.ts';
import type { Written } from './target.ts';

export interface Expected {
  /** The Secrets that the run made itself. */
  ours: Set<string>;
  replicas: Replica[];
  written: Written;
}

const kindOf = ({ metadata }: KubeObject) =>
  metadata.name.startsWith('pilotlight-blob-')
    ? 'blob'
    : `${metadata.labels?.['pilotlight.dev/kind']}`;
const named = (kind: string, objects: KubeObject[]) =>
  objects.map(({ metadata }) => `${kind} ${metadata.name}`);

/**
 * Lists every pod, and every unexpected Secret and Lease. Old payloads, and the Leases that
 * replicas could not delete, are kept for ten minutes, so only their number is checked.
 */
export async function leaksIn(admin: KubeAdmin, namespace: string, expected: Expected) {
  const { ours, replicas, written } = expected;
  const [pods, secrets, leases] = await Promise.all(
    ['pods', 'secrets', 'coordination.k8s.io/v1/leases'].map((type) =>
      admin.resource(type, namespace).list(),
    ),
  );
  const allowed: Record<string, number | undefined> = {
    payload: written.payloads,
    blob: written.blobs,
    revisions: ours.size,
    'ignition-pool': 2,
    inventory: 1,
    'check-in-key': 1,
    sync: 1,
    credential: 3,
    // Each write of the history is a segment, and only their entries are bounded.
    'node-history': Infinity,
    // Only the run creates tokens, and spent ones are kept for a day.
    'node-token': Infinity,
    'machine-token': Infinity,
  };
  const made = secrets.filter(({ metadata }) => !ours.has(metadata.name));
  const surplus = [...new Set(made.map(kindOf))].flatMap((kind) =>
    made.filter((it) => kindOf(it) === kind).slice(allowed[kind] ?? 0),
  );
  const listed = leases.filter(({ metadata }) => metadata.name !== 'pilotlight-leader');
  const mayBeListed = replicas.flatMap(({ processes, killed, server }) =>
    processes.filter(
      (it) => it === server || killed.has(it) || it.logs('could not withdraw this replica').length,
    ),
  );
  return [
    ...named('Pod', pods),
    ...named('Secret', surplus),
    ...named('Lease', listed.slice(mayBeListed.length)),
  ];
}
