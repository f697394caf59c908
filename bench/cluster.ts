import { readFileSync } from 'node:fs';
import { parse } from 'yaml';
import { type ApiServer, startApiServer } from '../test/support/api-server.ts';
import type { Rule } from '../test/support/kube-accounts.ts';
import type { Resource } from '../test/support/kube-admin.ts';
import type { Fixture } from './fixture.ts';

export interface Namespace {
  secrets: Resource;
  /** The arguments of `Fixture.launch` for a server on this namespace. */
  store: Parameters<Fixture['launch']>;
}

export async function startCluster(fixture: Fixture): Promise<ApiServer> {
  const api = await startApiServer();
  fixture.whenDone(() => api.stop());
  return api;
}

/** Makes a namespace, and an account with the rights that the chart gives. */
export async function newNamespace(api: ApiServer): Promise<Namespace> {
  const namespace = await api.createNamespace();
  const rules: { store: Rule[] } = parse(
    readFileSync('charts/pilotlight/files/rules.yaml', 'utf8'),
  );
  const account = await api.createAccount(namespace, rules.store);
  return {
    secrets: api.admin.resource('secrets', namespace),
    store: [['--namespace', namespace], { KUBECONFIG: await api.kubeconfig(account) }],
  };
}
