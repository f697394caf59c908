import type { V1SelfSubjectAccessReview } from '@kubernetes/client-node';
import type { KubeClient } from './client.ts';
import { groupOf, type Kind, KINDS } from './kinds.ts';

export interface Need {
  kind: Kind;
  verbs: readonly string[];
  subresource?: string;
}

/** Lists the permissions that the API server would refuse, each in the form `get pods/log`. */
export async function missingPermissions(
  client: KubeClient,
  needs: readonly Need[],
  signal?: AbortSignal,
): Promise<string[]> {
  const reviews = client.resource<V1SelfSubjectAccessReview>('selfsubjectaccessreviews');
  const missing: string[] = [];
  for (const { kind, verbs, subresource } of needs) {
    const namespace = KINDS[kind].review ? undefined : client.namespace;
    const target = { namespace, group: groupOf(kind), resource: kind, subresource };
    const refused = await Promise.all(
      verbs.map(async (verb) => {
        const spec = { resourceAttributes: { ...target, verb } };
        const { status } = await reviews.create({ spec }, { signal });
        return status?.allowed ? [] : [`${verb} ${kind}${subresource ? `/${subresource}` : ''}`];
      }),
    );
    missing.push(...refused.flat());
  }
  return missing;
}
