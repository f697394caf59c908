import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { parse } from 'yaml';
import { fleetArgs } from '../stores/fixtures/fleet.ts';
import { RULES_WITH_IGNITION_POOLS } from '../stores/fixtures/ignition-pool.ts';
import type { ApiServer } from '../support/api-server.ts';
import { settableClock } from '../support/clock.ts';
import { newCluster } from '../support/cluster.ts';
import { WRITE_VERBS } from '../support/kube-audit.ts';
import type { WhenDone } from '../support/lifetime.ts';
import { scratchDir } from '../support/scratch.ts';
import { ServerProcess } from '../support/server-process.ts';
import type { Build } from './release.ts';

export type MixedCluster = Awaited<ReturnType<typeof newMixedCluster>>;

/** A namespace for replicas of both versions. Each version has the Role of its own chart. */
export async function newMixedCluster(api: ApiServer, release: Build, whenDone: WhenDone) {
  const cluster = await newCluster(api, RULES_WITH_IGNITION_POOLS, whenDone);
  const { namespace } = cluster;
  const rules = readFileSync(join(release.root, 'charts/pilotlight/files/rules.yaml'), 'utf8');
  const oldAccount = await api.createAccount(namespace, parse(rules).store);
  const oldClock = settableClock(0, whenDone);
  const args = fleetArgs(scratchDir(whenDone));
  const writes = { verb: WRITE_VERBS, resource: 'secrets', namespace };

  return {
    ...cluster,
    oldClock,
    serveNew: () => cluster.serve({ args }),
    async serveOld() {
      const env = { ...release.env, ...oldClock.env, KUBECONFIG: await api.kubeconfig(oldAccount) };
      const server = new ServerProcess(['--namespace', namespace], { env });
      whenDone(() => server.child.kill());
      await server.listening();
      server.adminToken = (await cluster.data('pilotlight-admin-token')).token;
      server.ca = (await cluster.data('pilotlight-ca'))['ca.crt'];
      return server;
    },
    /** The writes to Secrets so far: by replicas of the release, and by all. */
    oldWrites: () => api.requests({ ...writes, user: oldAccount.user }),
    writes: () => api.requests({ ...writes, user: [oldAccount.user, cluster.account.user] }),
  };
}

export const leads = (server: ServerProcess) =>
  expect.poll(() => server.metric('ign_server_leader')).toBe(1);
