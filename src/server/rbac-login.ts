import { PilotlightError } from '../base/errors.ts';
import type { Login } from '../http/admin/login.ts';
import type { Access } from '../http/admin/route.ts';
import type { KubeClient } from '../kube/client.ts';
import { missingPermissions } from '../kube/permissions.ts';
import { reviewAccess, reviewToken } from '../kube/reviews.ts';

/** This resource exists only in Roles: RBAC can authorize it without a CRD. */
const POOLS = { group: 'pilotlight.dev', resource: 'pools' };
const VERBS: Record<Access, string> = { read: 'get', manage: 'manage' };

/** Admits any Kubernetes user whom a Role allows. With no cache, a revocation applies at once. */
export function rbacLogin(client: KubeClient): Login {
  return async (credential) => {
    const user = await reviewToken(client, credential);
    if (!user) return undefined;
    return {
      name: user.username,
      may: (access) => reviewAccess(client, user, { ...POOLS, verb: VERBS[access] }),
    };
  };
}

export async function checkRbacLogin(client: KubeClient, signal: AbortSignal): Promise<void> {
  const kinds = ['tokenreviews', 'subjectaccessreviews'] as const;
  const needs = kinds.map((kind) => ({ kind, verbs: ['create'] }));
  const missing = await missingPermissions(client, needs, signal);
  if (missing.length === 0) return;
  throw new PilotlightError(
    'BadSetting',
    `--rbac-login: the server may not ${missing.join(' or ')}; bind it to the ClusterRole system:auth-delegator`,
  );
}
