import { join } from 'node:path';
import { describe, expect, it, onTestFinished } from 'vitest';
import { API_SERVER_PROGRAMS } from '../../support/api-server.ts';
import { newCluster, useApiServer } from '../../support/cluster.ts';
import { saying, wordIn } from '../../support/configs.ts';
import { templateOf } from '../../support/machines.ts';
import { findPrograms } from '../../support/programs.ts';
import { scratchDir, writeFiles } from '../../support/scratch.ts';
import { nodePoolSecret, packed, secretPatch, tokenSecret } from '../../support/token-secret.ts';
import { machineStates, provision } from '../check-in/node.ts';

const version = (word: string) => ({
  config: saying(word),
  'own.bu.tpl': templateOf(`${word} {{.name}}`),
});

describe.skipIf(!(await findPrograms('ignition', ...API_SERVER_PROGRAMS)))(
  'revisions on Kubernetes',
  () => {
    const api = useApiServer();

    it('promotes on the check-in of a real canary, and rolls back whole, on two replicas', async () => {
      const cluster = await newCluster(api());
      const secret = tokenSecret('worker', version('one'));
      secret.metadata.annotations['pilotlight.dev/check-in'] = 'true';
      secret.metadata.annotations['pilotlight.dev/publish'] = 'booted';
      await cluster.secrets.create(secret);
      const dir = scratchDir(onTestFinished);
      writeFiles(dir, { 'machines.csv': 'name,pool\nw-1,worker\nw-2,worker\n' });
      const args = ['--machines', join(dir, 'machines.csv')];
      const replicas = await cluster.servePair(...args);
      const [a, b] = replicas;
      const allShow = async (status: object) => {
        for (const one of replicas)
          await expect.poll(() => one.pool('worker')).toMatchObject(status);
      };
      /** The user data points at the replica that gave it out. */
      const boot = async (replica: typeof a, name: string) => {
        const node = await provision(
          (await replica.api(`POST /machines/${name}/tokens`)).json.userData,
        );
        return { ...node, words: `${node.read('/etc/word')}, ${node.read('/etc/own')}` };
      };
      await allShow({ state: 'ready', revision: 1 });
      const { digest } = (await a.pool('worker')).payload;

      await cluster.secrets.patch('worker', secretPatch(version('two')));
      await allShow({ state: 'ready', revision: 1, candidate: 2 });
      const labels = async () => (await cluster.secrets.get('worker')).metadata.labels;
      await expect.poll(labels).toMatchObject({ 'pilotlight.dev/state': 'ready' });
      expect((await a.api('POST /pools/worker/try', { machines: ['w-1'] })).status).toBe(200);
      await allShow({ canaries: [{ machine: 'w-1', state: 'waiting' }] });
      const fromTwo = await boot(b, 'w-1');
      expect(fromTwo.words).toBe('two, two w-1');

      await cluster.secrets.patch('worker', secretPatch(version('three')));
      await allShow({ revision: 1, candidate: 3 });
      expect(await fromTwo.run().exited).toBe(0);
      for (const one of replicas) {
        await expect.poll(() => machineStates(one)).toMatchObject({ 'w-1': 'booted' });
        expect((await boot(one, 'w-2')).words).toBe('one, one w-2');
      }
      await allShow({ revision: 1, canaries: [{ machine: 'w-1', state: 'waiting' }] });

      const fromThree = await boot(a, 'w-1');
      expect(fromThree.words).toBe('three, three w-1');
      expect(await fromThree.run().exited).toBe(0);
      await allShow({ revision: 3 });
      expect((await boot(b, 'w-2')).words).toBe('three, three w-2');

      // Any server, and also one without revisions, removes a payload that no pool serves.
      const labelSelector = `pilotlight.dev/payload=${digest.slice(0, 32)}`;
      const [part] = await cluster.secrets.list({ labelSelector });
      await cluster.secrets.delete(part.metadata.name);
      expect((await b.api('POST /pools/worker/rollback')).json).toMatchObject({ revision: 1 });
      await allShow({ revision: 1, pinned: true, payload: { digest } });
      for (const one of replicas) expect((await boot(one, 'w-1')).words).toBe('one, one w-1');
      expect(await cluster.secrets.list({ labelSelector })).toHaveLength(1);

      await Promise.all(replicas.map((one) => one.stop()));
      const next = await cluster.serve({ args });
      await expect.poll(() => next.metric('ign_server_leader')).toBe(1);
      expect((await boot(next, 'w-2')).words).toBe('one, one w-2');
      expect(await next.renders()).toBe(0);
    });

    it("keeps no old payload of HyperShift's pools, and nothing once they are gone", async () => {
      const cluster = await newCluster(api());
      const added = async () =>
        (await cluster.secrets.list())
          .map(({ metadata }) => /^pilotlight-(blob|record-revisions)/.exec(metadata.name)?.[1])
          .filter(Boolean);
      await cluster.secrets.create(nodePoolSecret('token-a', saying('one')));
      const server = await cluster.serve();
      expect(await server.until('token-a')).toMatchObject({ revision: 1 });
      expect(await added()).toEqual([]);

      await cluster.secrets.patch('token-a', secretPatch({ config: packed(saying('two')) }));
      await expect.poll(() => server.pool('token-a')).toMatchObject({ revision: 2 });
      expect(wordIn((await server.fetch(await server.token('token-a'))).text)).toBe('two');
      expect(await added()).toEqual(['record-revisions']);
      await cluster.secrets.delete('token-a');
      await expect.poll(added).toEqual([]);
    });
  },
);
