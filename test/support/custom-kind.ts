import { posix } from 'node:path';
import type { ApiServer } from './api-server.ts';
import { waitUntil } from './wait-until.ts';

/** Defines a namespaced kind that takes any fields, and gives its type for `admin.resource`. */
export async function defineKind(api: ApiServer, apiVersion: string, kind: string) {
  const [group, name] = apiVersion.split('/');
  const plural = `${kind.toLowerCase()}s`;
  const schema = {
    openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true },
  };
  const versions = [{ name, served: true, storage: true, schema, subresources: { status: {} } }];
  const type = `${apiVersion}/${plural}`;
  await createDefinition(api, type, {
    metadata: { name: `${plural}.${group}` },
    spec: { group, scope: 'Namespaced', names: { kind, plural }, versions },
  });
  return type;
}

/** Creates a CustomResourceDefinition, and waits until `type` is discovered and served. */
export async function createDefinition(
  { admin }: Pick<ApiServer, 'admin'>,
  type: string,
  definition: object,
) {
  await admin.resource('apiextensions.k8s.io/v1/customresourcedefinitions').create(definition);
  const answers = (path: string) =>
    admin.request('GET', `/apis/${path}`).then(Boolean, () => false);
  await waitUntil(type, async () => (await answers(posix.dirname(type))) && answers(type));
}
