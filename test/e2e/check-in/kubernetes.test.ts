import { join } from 'node:path';
import { describe, expect, it, onTestFinished } from 'vitest';
import { API_SERVER_PROGRAMS } from '../../support/api-server.ts';
import { newCluster, useApiServer } from '../../support/cluster.ts';
import { saying } from '../../support/configs.ts';
import { WRITE_VERBS } from '../../support/kube-audit.ts';
import { findPrograms } from '../../support/programs.ts';
import { scratchDir, writeFiles } from '../../support/scratch.ts';
import { nodePoolSecret, tokenSecret } from '../../support/token-secret.ts';
import {
  checkIn,
  credentialIn,
  CURL_CONFIG,
  fetchCredential,
  machineStates,
  nodeStates,
  provision,
} from './node.ts';

const NODES = 5000;

function checkInSecret(name: string, within: string) {
  const secret = tokenSecret(name, { config: saying(name) });
  secret.metadata.annotations['pilotlight.dev/check-in'] = 'true';
  secret.metadata.annotations['pilotlight.dev/check-in-within'] = within;
  return secret;
}

describe.skipIf(!(await findPrograms('ignition', ...API_SERVER_PROGRAMS)))(
  'check-in on Kubernetes',
  () => {
    const api = useApiServer();

    it('gives both replicas, and the one after them, the same states', async () => {
      const cluster = await newCluster(api());
      await cluster.secrets.create(checkInSecret('worker', '20m'));
      await cluster.secrets.create(checkInSecret('edge', '1s'));
      await cluster.secrets.create(checkInSecret('typo', 'soon'));
      await cluster.secrets.create(
        tokenSecret('plain', { config: saying('plain'), token: 'plain' }),
      );
      await cluster.secrets.create(nodePoolSecret('hosted', saying('hosted'), { token: 'hosted' }));
      const dir = scratchDir(onTestFinished);
      writeFiles(dir, { 'machines.csv': 'name,pool\nw-1,worker\nw-2,worker\ne-1,edge\n' });
      const args = ['--machines', join(dir, 'machines.csv')];
      const [a, b] = await cluster.servePair(...args);
      for (const pool of ['worker', 'edge', 'plain', 'hosted']) await a.until(pool);
      expect((await a.until('typo', 'failed')).failure.message).toContain(
        'the annotation pilotlight.dev/check-in-within must be a duration',
      );
      await expect.poll(() => machineStates(b)).toMatchObject({ 'w-1': 'new' });

      const boot = async (name: string) => {
        const { token, userData } = (await a.api(`POST /machines/${name}/tokens`, { maxUses: 2 }))
          .json;
        return { token, ...(await provision(userData)) };
      };
      const [first, second] = [await boot('w-1'), await boot('w-2'), await boot('e-1')];
      await expect
        .poll(() => machineStates(b))
        .toEqual({ 'w-1': 'fetched', 'w-2': 'fetched', 'e-1': 'overdue' });

      expect(await first.run().exited).toBe(0);
      expect(await checkIn(b, credentialIn(second.read(CURL_CONFIG)))).toBe(204);
      expect((await b.fetch(second.token)).headers['pilotlight-reason']).toBe('token-spent');
      const states = { 'w-1': 'booted', 'w-2': 'booted', 'e-1': 'overdue' };
      for (const replica of [a, b]) await expect.poll(() => machineStates(replica)).toEqual(states);

      for (const token of ['plain', 'hosted']) expect((await a.fetch(token)).status).toBe(200);

      await Promise.all([a.stop(), b.stop()]);
      const next = await cluster.serve({ args });
      expect(await machineStates(next)).toEqual(states);
      // Of the pools without check-in, only HyperShift's are not recorded.
      expect(await nodeStates(next, 'plain')).toEqual(['fetched']);
      expect(await nodeStates(next, 'hosted')).toEqual([]);
      const { tokens } = (await next.api('GET /pools/plain/tokens')).json;
      expect(tokens).toMatchObject([{ lastUsedFrom: '127.0.0.1' }]);
    });

    it(`takes ${NODES} fetches and check-ins with at most 100 writes, and loses none`, async () => {
      const cluster = await newCluster(api());
      await cluster.secrets.create(checkInSecret('worker', '20m'));
      const replicas = await cluster.servePair('--no-tls');
      for (const replica of replicas) await replica.until('worker');
      const token = await replicas[0].token('worker');
      for (const replica of replicas) {
        await expect
          .poll(async () => (await replica.fetch(token, { method: 'HEAD' })).status)
          .toBe(200);
      }
      const writes = async () =>
        (await cluster.requests({ verb: WRITE_VERBS, resource: ['secrets', 'events'] })).length;
      const before = await writes();

      const nodes = Array.from({ length: NODES }).keys();
      const bootInTurn = async () => {
        for (const node of nodes) {
          const credential = await fetchCredential(replicas[node % 2], token);
          expect(await checkIn(replicas[(node + 1) % 2], credential)).toBe(204);
        }
      };
      await Promise.all(Array.from({ length: 10 }, bootInTurn));
      await Promise.all(replicas.map((replica) => replica.stop()));
      expect((await writes()) - before).toBeLessThanOrEqual(100);

      const next = await cluster.serve({ args: ['--no-tls'] });
      const total = async (query: string) =>
        (await next.api(`GET /nodes?limit=1${query}`)).json.total;
      expect([await total(''), await total('&state=booted')]).toEqual([NODES, NODES]);
    });
  },
);
