import { readFileSync } from 'node:fs';
import { parse } from 'yaml';
import type { ApiServer } from './api-server.ts';
import type { Account, Rule } from './kube-accounts.ts';

const RBAC = 'rbac.authorization.k8s.io';
const RULES: Record<string, Rule[]> = parse(
  readFileSync(new URL('../../charts/pilotlight/files/rules.yaml', import.meta.url), 'utf8'),
);

/** The rules that a server with IgnitionPools has in its own namespace. */
export const OWN_NAMESPACE_RULES = [...RULES.store, ...RULES.ignitionPools];

/** Makes a ClusterRole, and gives a function that binds it in one namespace, or else in all. */
export async function clusterRole({ admin }: ApiServer, rules: Rule[]) {
  const { metadata } = await admin
    .resource(`${RBAC}/v1/clusterroles`)
    .create({ metadata: { generateName: 'role-' }, rules });
  return (account: Account, namespace?: string) =>
    admin.resource(`${RBAC}/v1/${namespace ? '' : 'cluster'}rolebindings`, namespace).create({
      metadata: { generateName: 'binding-' },
      roleRef: { apiGroup: RBAC, kind: 'ClusterRole', name: metadata.name },
      subjects: [{ kind: 'ServiceAccount', name: account.name, namespace: account.namespace }],
    });
}

/**
 * Gives a server the chart's cluster-wide rights for `--namespace-selector`. The returned function
 * makes a namespace with `labels`, in which the server has the chart's rights for a team.
 */
export async function allowSelector(
  api: ApiServer,
  server: Account,
  labels: Record<string, string>,
) {
  await (
    await clusterRole(api, RULES.cluster)
  )(server);
  const bindTeam = await clusterRole(api, RULES.team);
  return async (name: string) => {
    await api.admin.resource('namespaces').create({ metadata: { name, labels } });
    await bindTeam(server, name);
  };
}
