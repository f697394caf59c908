import { readFileSync } from 'node:fs';
import { afterAll, beforeAll, onTestFinished } from 'vitest';
import { parse } from 'yaml';
import { type ApiServer, startApiServer } from './api-server.ts';
import type { Rule } from './kube-accounts.ts';
import type { RequestFilter } from './kube-audit.ts';
import type { WhenDone } from './lifetime.ts';
import { startRelay } from './relay.ts';
import { ServerProcess } from './server-process.ts';
import { dataOf } from './token-secret.ts';

/** The groups of rules in the Role that the chart ships. */
export const SHIPPED_RULES: Record<string, Rule[]> = parse(
  readFileSync(new URL('../../charts/pilotlight/files/rules.yaml', import.meta.url), 'utf8'),
);

/** Runs an API server for the enclosing suite. The function gives it once the suite has begun. */
export function useApiServer(): () => ApiServer {
  let api: ApiServer;
  beforeAll(async () => {
    api = await startApiServer();
  });
  afterAll(() => api?.stop());
  return () => api;
}

export type Cluster = Awaited<ReturnType<typeof newCluster>>;

/** A new namespace, for replicas that have only `rules` and last until the test ends. */
export async function newCluster(
  api: ApiServer,
  rules = SHIPPED_RULES.store,
  whenDone: WhenDone = onTestFinished,
) {
  const namespace = await api.createNamespace();
  const account = await api.createAccount(namespace, rules);
  const secrets = api.admin.resource('secrets', namespace);
  const data = async (name: string) => dataOf(await secrets.get(name));

  /** `port` is that of a relay through which it reaches the API server. */
  async function launch({
    args = [],
    port,
    env: more,
  }: { args?: string[]; port?: number; env?: NodeJS.ProcessEnv } = {}) {
    const env = { ...more, KUBECONFIG: await api.kubeconfig(account, { port }) };
    const server = new ServerProcess(['--namespace', namespace, ...args], { env });
    whenDone(() => server.child.kill());
    return server;
  }

  async function serve(options?: Parameters<typeof launch>[0]) {
    const server = await (await launch(options)).listening();
    const stored = await secrets.list({ labelSelector: 'pilotlight.dev/kind=credential' });
    const credentials = Object.fromEntries(stored.map((one) => [one.metadata.name, dataOf(one)]));
    server.adminToken = credentials['pilotlight-admin-token']?.token;
    server.ca = credentials['pilotlight-ca']?.['ca.crt'];
    return server;
  }

  return {
    namespace,
    account,
    secrets,
    /** The data of a Secret, as text. */
    data,
    launch,
    serve,
    servePair: (...args: string[]) => Promise.all([serve({ args }), serve({ args })]),

    async relay() {
      const relay = await startRelay(api.port);
      whenDone(() => relay.close());
      return relay;
    },

    /** What the replicas have asked of the API server so far. */
    requests: (filter: RequestFilter = {}) => api.requests({ user: account.user, ...filter }),
    events: () => api.admin.resource('events', namespace).list(),
  };
}
