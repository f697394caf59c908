import { afterAll, beforeAll, onTestFinished } from 'vitest';
import { connect } from '../../src/kube/client.ts';
import { startApiServer, type ApiServer } from '../support/api-server.ts';
import type { Rule } from '../support/kube-accounts.ts';
import { captureLog } from '../support/log.ts';
import { startRelay } from '../support/relay.ts';

const VERBS = ['get', 'list', 'watch', 'create', 'patch', 'delete'];
const RULES: Rule[] = [
  { apiGroups: [''], resources: ['secrets', 'pods', 'pods/log', 'events'], verbs: VERBS },
  { apiGroups: ['coordination.k8s.io'], resources: ['leases'], verbs: VERBS },
];

/** Runs one API server for the suite. The function returned gives a test a namespace on it. */
export function useCluster() {
  let api: ApiServer;
  beforeAll(async () => {
    api = await startApiServer();
  });
  afterAll(() => api?.stop());

  return async (rules = RULES) => {
    const namespace = await api.createNamespace();
    const account = await api.createAccount(namespace, rules);

    /** A client of its own behind a relay of its own, as one more replica would have. */
    async function join({ watchSeconds }: { watchSeconds?: number } = {}) {
      const relay = await startRelay(api.port);
      const { log, lines } = captureLog();
      const kubeconfig = await api.kubeconfig(account, { port: relay.port });
      const client = await connect({ kubeconfig, env: {}, namespace, log, watchSeconds });
      const stop = new AbortController();
      onTestFinished(async () => {
        stop.abort();
        client.close();
        await relay.close();
      });
      const logged = (msg: string) => lines.filter((line) => line.msg === msg);
      return { client, relay, log, lines, logged, stop, signal: stop.signal };
    }

    return {
      api,
      namespace,
      account,
      join,
      secrets: api.admin.resource('secrets', namespace),
      leases: api.admin.resource('coordination.k8s.io/v1/leases', namespace),
      ...(await join()),
    };
  };
}
