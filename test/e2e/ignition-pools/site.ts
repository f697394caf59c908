import { randomUUID } from 'node:crypto';
import { expect } from 'vitest';
import type { ApiServer } from '../../support/api-server.ts';
import { newCluster, SHIPPED_RULES } from '../../support/cluster.ts';
import { wordIn } from '../../support/configs.ts';
import { IGNITION_POOLS, ignitionPool } from '../../support/ignition-pool-crd.ts';
import { ignoreStatus, type KubeObject } from '../../support/kube-admin.ts';
import type { ServerProcess } from '../../support/server-process.ts';
import { dataOf } from '../../support/token-secret.ts';

const RBAC = 'rbac.authorization.k8s.io';

interface Condition {
  type: string;
  status: string;
  reason: string;
  message: string;
  observedGeneration: number;
}
interface PoolObject extends KubeObject {
  status?: { conditions?: Condition[]; [field: string]: unknown };
}

export const tokenIn = (userData: string): string =>
  JSON.parse(userData).ignition.config.merge[0].httpHeaders[0].value.replace('Bearer ', '');

/** The word that a token's payload holds, or else the status of the answer. */
export async function wordFor(server: ServerProcess, token: string) {
  const answer = await server.fetch(token);
  return answer.status === 200 ? wordIn(answer.text) : answer.status;
}

/** The objects of one namespace, as its owners see them. */
export function objectsIn(api: ApiServer, namespace: string) {
  const pools = api.admin.resource<PoolObject>(IGNITION_POOLS, namespace);
  const secrets = api.admin.resource('secrets', namespace);
  async function condition(name: string, type = 'Ready') {
    const { metadata, status } = await pools.get(name);
    return status?.conditions?.find(
      (one) => one.type === type && one.observedGeneration === metadata.generation,
    );
  }
  const userData = async (name: string) => {
    const secret = await secrets.get(name).catch(ignoreStatus(404));
    return secret && dataOf(secret);
  };
  return {
    namespace,
    pools,
    secrets,
    configMaps: api.admin.resource('configmaps', namespace),
    condition,
    userData,
    token: async (secret: string) => tokenIn((await userData(secret))?.value ?? ''),
    create: (name: string, spec: object) => pools.create(ignitionPool(name, spec)),
    /** Waits for the `Ready` condition of the pool's newest generation. */
    until: (name: string, ready: object = { status: 'True' }) =>
      expect.poll(() => condition(name)).toMatchObject(ready),
  };
}

/** A namespace for servers with the shipped rights, and the means to add teams' namespaces. */
export async function newSite(api: ApiServer) {
  const cluster = await newCluster(api, [...SHIPPED_RULES.store, ...SHIPPED_RULES.ignitionPools]);
  const label = `site-${randomUUID().slice(0, 8)}`;
  const subjects = [
    { kind: 'ServiceAccount', name: cluster.account.name, namespace: cluster.namespace },
  ];
  /** Grants rules in one namespace, or else in the whole cluster. */
  async function grant(rules: object[], namespace?: string) {
    const [kind, type] = namespace ? ['Role', 'role'] : ['ClusterRole', 'clusterrole'];
    const metadata = { name: `${label}-${randomUUID().slice(0, 8)}` };
    const roleRef = { apiGroup: RBAC, kind, ...metadata };
    await api.admin.resource(`${RBAC}/v1/${type}s`, namespace).create({ metadata, rules });
    await api.admin
      .resource(`${RBAC}/v1/${type}bindings`, namespace)
      .create({ metadata, roleRef, subjects });
  }
  await grant(SHIPPED_RULES.cluster);

  async function addTeam({ rules = SHIPPED_RULES.team } = {}) {
    const namespace = await api.createNamespace({ labels: { [label]: 'yes' } });
    if (rules.length > 0) await grant(rules, namespace);
    const select = (selected: boolean) =>
      api.admin
        .resource('namespaces')
        .patch(namespace, { metadata: { labels: { [label]: selected ? 'yes' : null } } });
    return { ...objectsIn(api, namespace), select };
  }
  return {
    ...cluster,
    own: objectsIn(api, cluster.namespace),
    selector: ['--namespace-selector', `${label}=yes`],
    grant,
    addTeam,
  };
}
