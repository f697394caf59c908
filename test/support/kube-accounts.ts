import { randomUUID } from 'node:crypto';
import type { KubeAdmin } from './kube-admin.ts';
import { waitUntil } from './wait-until.ts';

export interface Rule {
  apiGroups: string[];
  resources: string[];
  verbs: string[];
  resourceNames?: string[];
}

export interface Account {
  name: string;
  namespace: string;
  /** The user name in RBAC and in the audit log. */
  user: string;
  token: string;
}

const RBAC = 'rbac.authorization.k8s.io';
const TOKEN_LIFETIME_SECONDS = 24 * 3600;

/** Makes a ServiceAccount that has only the given rights, and waits until they are in force. */
export async function createAccount(
  admin: KubeAdmin,
  namespace: string,
  rules: Rule[],
): Promise<Account> {
  const name = `account-${randomUUID().slice(0, 8)}`;
  const user = `system:serviceaccount:${namespace}:${name}`;
  const metadata = { name };
  await admin.resource('serviceaccounts', namespace).create({ metadata });
  await admin.resource(`${RBAC}/v1/roles`, namespace).create({ metadata, rules });
  await admin.resource(`${RBAC}/v1/rolebindings`, namespace).create({
    metadata,
    roleRef: { apiGroup: RBAC, kind: 'Role', name },
    subjects: [{ kind: 'ServiceAccount', name, namespace }],
  });
  const [rule] = rules;
  if (rule) await waitUntil(`the Role of ${name}`, () => isAllowed(admin, user, namespace, rule));

  const { status } = await admin.request<{ status: { token: string } }>(
    'POST',
    `/api/v1/namespaces/${namespace}/serviceaccounts/${name}/token`,
    { spec: { expirationSeconds: TOKEN_LIFETIME_SECONDS } },
  );
  return { name, namespace, user, token: status.token };
}

async function isAllowed(admin: KubeAdmin, user: string, namespace: string, rule: Rule) {
  const [resource, subresource] = rule.resources[0]?.split('/') ?? [];
  const resourceAttributes = {
    namespace,
    group: rule.apiGroups[0],
    resource,
    subresource,
    verb: rule.verbs[0],
    name: rule.resourceNames?.[0],
  };
  const { status } = await admin
    .resource<{ status: { allowed: boolean } }>('authorization.k8s.io/v1/subjectaccessreviews')
    .create({ spec: { user, resourceAttributes } });
  return status.allowed;
}
