import { LRUCache } from 'lru-cache';
import { inBatches } from '../base/batches.ts';
import { PilotlightError } from '../base/errors.ts';
import type { Caller, Login } from '../http/admin/login.ts';
import type { Access } from '../http/admin/route.ts';
import type { KubeClient } from '../kube/client.ts';
import { missingPermissions } from '../kube/permissions.ts';
import { reviewAccess, reviewToken, type User } from '../kube/reviews.ts';

/** This resource exists only in Roles: RBAC can authorize it without a CRD. */
const POOLS = { group: 'pilotlight.dev', resource: 'pools' };
const VERBS: Record<Access, string> = { read: 'get', manage: 'manage' };
/** Denials are cached, or each poll of a list would cost a review for every other team's namespace. */
const REMEMBER_DENIALS_MS = 30_000;
const MAX_USERS = 200;

/** Holds one user's reviews that are under way or have denied, by access and namespace. */
type Denials = Map<string, Promise<boolean>>;

/** Admits any Kubernetes user whom a Role allows. No grant is cached, so a revocation applies at once. */
export function rbacLogin(client: KubeClient): Login {
  const byUser = new LRUCache<string, Denials>({ max: MAX_USERS, ttl: REMEMBER_DENIALS_MS });
  return async (credential) => {
    const user = await reviewToken(client, credential);
    if (!user) return undefined;
    const key = JSON.stringify(user);
    const denials = byUser.get(key) ?? new Map<string, Promise<boolean>>();
    if (!byUser.has(key)) byUser.set(key, denials);
    return callerOf(client, user, denials);
  };
}

function callerOf(client: KubeClient, user: User, denials: Denials): Caller {
  async function may(access: Access, namespace = client.namespace): Promise<boolean> {
    const allowed = await reviewAccess(client, user, { ...POOLS, verb: VERBS[access] }, namespace);
    if (allowed) denials.delete(`${access} ${namespace}`);
    return allowed;
  }

  async function mayUnlessDenied(access: Access, namespace: string): Promise<boolean> {
    const key = `${access} ${namespace}`;
    const earlier = denials.get(key);
    // A review that began before this call may deny, but only a new one may allow.
    if (earlier && !(await earlier)) return false;
    const review = may(access, namespace);
    denials.set(key, review);
    return review.catch((error: unknown) => {
      denials.delete(key);
      throw error;
    });
  }

  return {
    name: user.username,
    may,
    async allowedAmong(access, namespaces) {
      const allowed: string[] = [];
      await inBatches(namespaces, async (namespace) => {
        if (await mayUnlessDenied(access, namespace)) allowed.push(namespace);
      });
      return allowed;
    },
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
