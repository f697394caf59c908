import type { V1SubjectAccessReview, V1TokenReview, V1UserInfo } from '@kubernetes/client-node';
import type { KubeClient } from './client.ts';

export type User = Pick<V1UserInfo, 'uid' | 'groups' | 'extra'> & { username: string };

/** Asks the API server whose bearer token this is. Resolves to undefined if it is nobody's. */
export async function reviewToken(client: KubeClient, token: string): Promise<User | undefined> {
  const { status } = await client
    .resource<V1TokenReview>('tokenreviews')
    .create({ spec: { token } });
  if (!status?.authenticated || !status.user?.username) return undefined;
  const { username, uid, groups, extra } = status.user;
  return { username, uid, groups, extra };
}

/** Whether RBAC lets `user` do this in a namespace: by default the client's, and if empty, in all. */
export async function reviewAccess(
  client: KubeClient,
  { username, uid, groups, extra }: User,
  right: { group: string; resource: string; verb: string },
  namespace: string = client.namespace,
): Promise<boolean> {
  const resourceAttributes = { ...right, namespace };
  const { status } = await client
    .resource<V1SubjectAccessReview>('subjectaccessreviews')
    .create({ spec: { user: username, uid, groups, extra, resourceAttributes } });
  return status?.allowed === true;
}
