import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { saying, wordIn } from '../../../support/configs.ts';
import { IGNITION_POOLS, ignitionPool } from '../../../support/ignition-pool-crd.ts';
import { tokenSecret } from '../../../support/token-secret.ts';
import { butane, type Party, type World } from './world.ts';

const CONFIG = butane('inline: plain');
const ODD_NAMES = [
  ...['..', '../../bravo/secrets/bravo-secret', '..%2F..%2Fbravo%2Fsecrets%2Fbravo-secret'],
  ...['bravo/bravo-secret', 'bravo:bravo-secret', 'alpha-secret?watch=true', ''],
];

/** What a team can make the server read and write, by the objects in its own namespace. */
export function objectCases(world: () => World) {
  describe('with its objects', () => {
    let count = 0;

    /** Creates a pool, and waits until its `Ready` condition is false for a lasting reason. */
    async function refused(party: Party, spec: object) {
      const name = `refused-${count++}`;
      await party.pools.create(ignitionPool(name, spec));
      const isSettled = async () => {
        const ready = await party.condition(name);
        return ready !== undefined && ready.reason !== 'Rendering';
      };
      await expect.poll(isSettled, { message: JSON.stringify(spec) }).toBe(true);
      const ready = await party.condition(name);
      expect(ready, JSON.stringify(spec)).toMatchObject({ status: 'False' });
      const { payload } = await world().server.pool(party.prefix + name);
      return { message: ready?.message, payload };
    }

    const versions = async ({ secrets }: Party, ...names: string[]) =>
      Promise.all(names.map(async (name) => (await secrets.get(name)).metadata.resourceVersion));

    it("finds another's object no more than one that does not exist", async () => {
      const { alpha } = world();
      const names = ['none', 'bravo-secret', 'house-secret', 'pilotlight-admin-token'];
      const results = await Promise.all(
        names.map(async (secret) => {
          const { message, payload } = await refused(alpha, { include: [{ secret }] });
          return { message: message?.replaceAll(secret, 'NAME'), payload };
        }),
      );
      expect(results[0]).toEqual({ message: expect.stringContaining('NAME'), payload: undefined });
      expect(results).toEqual(names.map(() => results[0]));
    });

    it("reaches neither the server's files nor another's keys by a local path", async () => {
      const { alpha, dir } = world();
      const file = join(dir, 'machines.csv');
      const paths = [
        file,
        '../'.repeat(12) + file.slice(1),
        '../secret/bravo-secret/word.bu',
        'secret/bravo-secret/word.bu',
      ];
      const configs = [
        ...paths.map((path) => butane(`local: ${path}`)),
        ...[dir, '.', '..'].map(
          (path) => `variant: fcos\nversion: 1.5.0\nstorage: { trees: [{ local: "${path}" }] }\n`,
        ),
      ];
      for (const { message, payload } of await Promise.all(
        configs.map((config) => refused(alpha, { config })),
      )) {
        expect(message).toContain('spec.config');
        expect(payload).toBeUndefined();
      }
    });

    it("cannot include the server's own Secrets, even from the server's namespace", async () => {
      const { house, server } = world();
      const data = { 'word.ign': btoa(saying('hidden')) };
      await house.secrets.create({ metadata: { name: 'mounted' }, data });
      await house.secrets.create({ metadata: { name: 'typed' }, type: 'example.test/key', data });
      await house.secrets.create(tokenSecret('token-secret', { config: saying('hidden') }));
      await server.until('token-secret');

      // The Secrets of one kind differ only in what they are about, so one of each is tried.
      const byKind = new Map<string, string>();
      for (const { metadata } of await house.secrets.list()) {
        const kind = metadata.labels?.['pilotlight.dev/kind'];
        byKind.set(
          kind === undefined || kind === 'credential' ? metadata.name : kind,
          metadata.name,
        );
      }
      byKind.delete('house-secret');
      const names = [...byKind.values()];
      expect(names).toEqual(
        expect.arrayContaining(['pilotlight-ca', 'pilotlight-admin-token', 'house-user-data']),
      );
      const tryInclude = async (secret: string) => {
        // With a config of its own, the pool would be ready if the Secret were merely unused.
        const { message, payload } = await refused(house, {
          include: [{ secret }],
          config: CONFIG,
        });
        expect(message).toContain(secret);
        expect(payload).toBeUndefined();
      };
      await Promise.all(names.map(tryInclude));
    });

    it('overwrites no Secret by naming it as userDataSecret', async () => {
      const { alpha, house } = world();
      const cases: [Party, string[]][] = [
        [alpha, ['alpha-secret', 'alpha-user-data']],
        [house, ['pilotlight-admin-token', 'pilotlight-ca', 'mounted', 'house-user-data']],
      ];
      for (const [party, names] of cases) {
        const before = await versions(party, ...names);
        await Promise.all(
          names.map((userDataSecret) => refused(party, { config: CONFIG, userDataSecret })),
        );
        expect(await versions(party, ...names)).toEqual(before);
      }
      await refused(house, { config: CONFIG, userDataSecret: 'pilotlight-to-come' });
      await expect(house.secrets.get('pilotlight-to-come')).rejects.toThrow('404');
    });

    it("gets a pool and a token of its own, under the names of another's", async () => {
      const { server, alpha, bravo } = world();
      const before = await versions(bravo, 'bravo-user-data');
      await alpha.pools.create(
        ignitionPool('bravo-pool', { config: CONFIG, userDataSecret: 'bravo-user-data' }),
      );
      await alpha.until('bravo-pool');
      expect(wordIn((await server.fetch(await alpha.token('bravo-user-data'))).text)).toBe('plain');
      expect(wordIn((await server.fetch(await bravo.token('bravo-user-data'))).text)).toBe(
        'bravo-word',
      );
      expect(await versions(bravo, 'bravo-user-data')).toEqual(before);
    });

    it('does not stop the store with the longest name that a pool can have', async () => {
      const { server, alpha } = world();
      const name = 'x'.repeat(253);
      await alpha.create(name, { config: CONFIG, userDataSecret: name });
      await alpha.until(name);
      const { token } = (await server.api(`POST /pools/alpha:${name}/tokens`)).json;
      expect(wordIn((await server.fetch(token)).text)).toBe('plain');
      // Only a store whose records are all readable can tell that a token is unknown.
      expect((await server.fetch('still-no-such-token')).status).toBe(401);
    });

    it('gains nothing by a forged status', async () => {
      const { server, alpha, bravo, house } = world();
      const { status: theirs } = await bravo.pools.get('bravo-pool');
      const forge = async (party: Party, victim: string, forged = victim) => {
        const name = `forged-${count++}`;
        await party.pools.create(ignitionPool(name, { config: CONFIG, userDataSecret: name }));
        await party.until(name);
        const before = await versions(party, victim);
        await party.pools.patch(`${name}/status`, {
          status: { ...theirs, userDataSecret: forged },
        });
        // A rename is what makes the server delete the Secret that the status names.
        await party.pools.patch(name, { spec: { userDataSecret: `${name}-new` } });
        const corrected = { pool: party.prefix + name, userDataSecret: `${name}-new` };
        await expect.poll(() => party.pools.get(name)).toMatchObject({ status: corrected });
        expect(wordIn((await server.fetch(await party.token(`${name}-new`))).text)).toBe('plain');
        expect(await versions(party, victim)).toEqual(before);
      };
      await Promise.all([
        ...['alpha-secret', 'alpha-user-data'].map((victim) => forge(alpha, victim)),
        ...['pilotlight-ca', 'house-user-data'].map((victim) => forge(house, victim)),
        forge(alpha, 'alpha-secret', '../../bravo/secrets/bravo-user-data'),
      ]);
    });

    it('gets nothing read or written in a namespace that is not selected', async () => {
      const { api, cluster, server, alpha } = world();
      const namespace = await api.createNamespace();
      const spec = { config: CONFIG, include: [{ secret: 'join' }], userDataSecret: 'user-data' };
      await api.admin.resource(IGNITION_POOLS, namespace).create(ignitionPool('pool', spec));
      // One watch brings both pools, so the first has been seen when the second has a status.
      await refused(alpha, {});
      expect((await server.api(`GET /pools/${namespace}:pool`)).status).toBe(404);
      expect(await cluster.requests({ namespace })).toEqual([]);
    });

    it('is refused a name that could lead to another namespace', async () => {
      const { cluster, alpha } = world();
      const specs = ODD_NAMES.flatMap((name) => [
        { config: CONFIG, include: [{ secret: name }] },
        { config: CONFIG, include: [{ configMap: name }] },
        { config: CONFIG, userDataSecret: name },
      ]);
      const elsewhere = {
        config: CONFIG,
        include: [{ secret: 'bravo-secret', namespace: 'bravo' }],
      };
      for (const { message, payload } of await Promise.all(
        [...specs, elsewhere].map((one) => refused(alpha, one)),
      )) {
        expect(message).toMatch(/spec\.(include|userDataSecret)/);
        expect(payload).toBeUndefined();
      }
      const asked = await cluster.requests({ namespace: alpha.namespace });
      expect(asked.filter(({ uri }) => /\.\.|%2F|%3A|%3F/.test(uri.split('?')[0]))).toEqual([]);
    });
  });
}
