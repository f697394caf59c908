import type { ApiServer } from './api-server.ts';
import { waitUntil } from './wait-until.ts';

/** Defines a namespaced kind that takes any fields, and gives its type for `admin.resource`. */
export async function defineKind({ admin }: ApiServer, apiVersion: string, kind: string) {
  const [group, name] = apiVersion.split('/');
  const plural = `${kind.toLowerCase()}s`;
  const schema = {
    openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true },
  };
  const versions = [{ name, served: true, storage: true, schema, subresources: { status: {} } }];
  await admin.resource('apiextensions.k8s.io/v1/customresourcedefinitions').create({
    metadata: { name: `${plural}.${group}` },
    spec: { group, scope: 'Namespaced', names: { kind, plural }, versions },
  });
  const answers = (path: string) => admin.request('GET', path).then(Boolean, () => false);
  const base = `/apis/${apiVersion}`;
  await waitUntil(kind, async () => (await answers(base)) && answers(`${base}/${plural}`));
  return `${apiVersion}/${plural}`;
}
