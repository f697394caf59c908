import { join } from 'node:path';
import { beforeAll, describe, expect, it, onTestFinished } from 'vitest';
import { connect } from '../../../src/kube/client.ts';
import { PoolWatch } from '../../../src/stores/kubernetes/ignition-pools/pool-watch.ts';
import { API_SERVER_PROGRAMS } from '../../support/api-server.ts';
import { newCluster, SHIPPED_RULES, useApiServer } from '../../support/cluster.ts';
import { configWith, filesIn, saying } from '../../support/configs.ts';
import { installIgnitionPoolCrd } from '../../support/ignition-pool-crd.ts';
import { ignoreStatus, type KubeObject } from '../../support/kube-admin.ts';
import { captureLog } from '../../support/log.ts';
import { findPrograms } from '../../support/programs.ts';
import { scratchDir, writeFiles } from '../../support/scratch.ts';
import { tokenSecret } from '../../support/token-secret.ts';
import { newChain } from '../../tls/pki.ts';
import { newSite, objectsIn, tokenIn, wordFor } from './site.ts';

const NO_HOLD = ['--hold', '0'];
const base = (word: string) => ({ metadata: { name: 'base' }, data: { 'a.ign': saying(word) } });
const WEB = { include: [{ configMap: 'base' }], userDataSecret: 'web' };

describe.skipIf(!(await findPrograms(...API_SERVER_PROGRAMS)))('IgnitionPools', () => {
  const api = useApiServer();

  it('are optional, and are picked up when their CRD appears', async () => {
    const site = await newSite(api());
    await site.secrets.create(tokenSecret('worker', { config: saying('secret') }));
    const server = await site.serve({ args: ['--watch-timeout', '5s'] });
    await server.until('worker');
    expect((await server.api('GET /pools?sync=true')).status).toBe(200);
    expect(server.logs().filter(({ level }) => level === 'error')).toEqual([]);

    await installIgnitionPoolCrd(api());
    await site.own.create('web', { config: saying('object') });
    await site.own.until('web');
    expect(await wordFor(server, await server.token('web'))).toBe('object');
  });

  describe('with their CRD', () => {
    beforeAll(() => installIgnitionPoolCrd(api()).catch(ignoreStatus(409)));

    it('follow their includes, name a missing one, and show the versions read', async () => {
      const site = await newSite(api());
      const team = await site.addTeam();
      const server = await site.serve({ args: site.selector });
      await team.create('web', { ...WEB, include: [...WEB.include, { secret: 'join' }] });
      await team.until('web', {
        reason: 'InputMissing',
        message: 'spec.include: ConfigMap base does not exist; Secret join does not exist',
      });
      expect(await team.condition('web', 'Serving')).toMatchObject({ status: 'False' });

      await team.configMaps.create(base('one'));
      const stringData = { 'join.ign': configWith({ '/etc/join': 'key' }) };
      const join = await team.secrets.create({ metadata: { name: 'join' }, stringData });
      await team.until('web');
      const token = await team.token('web');
      const payload = async () => filesIn((await server.fetch(token)).text);
      expect(await payload()).toEqual({ '/etc/word': 'one', '/etc/join': 'key' });

      const edited = await team.configMaps.patch('base', base('two'));
      await expect
        .poll(async () => (await team.pools.get('web')).status)
        .toMatchObject({
          state: 'ready',
          revision: 2,
          pool: `${team.namespace}:web`,
          includes: [
            { kind: 'ConfigMap', name: 'base', resourceVersion: edited.metadata.resourceVersion },
            { kind: 'Secret', name: 'join', resourceVersion: join.metadata.resourceVersion },
          ],
        });
      expect(await payload()).toMatchObject({ '/etc/word': 'two' });

      await team.secrets.delete('join');
      await team.until('web', { reason: 'InputMissing' });
      expect(await team.condition('web', 'Serving')).toMatchObject({ status: 'True' });
      expect(await payload()).toMatchObject({ '/etc/join': 'key' });
      const reasons = async () =>
        (await api().admin.resource('events', team.namespace).list()).map(({ reason }) => reason);
      await expect.poll(reasons).toEqual(expect.arrayContaining(['InputMissing', 'Rendered']));
    });

    it('pass the deploy gate only for the inputs as they are, also if those are large', async () => {
      const site = await newSite(api());
      const server = await site.serve();
      await site.own.configMaps.create(base('one'));
      await site.own.create('web', WEB);
      for (const word of ['two', 'x'.repeat(100_000), 'three']) {
        await site.own.configMaps.patch('base', base(word));
        const state = async () => (await server.api('GET /pools?sync=true')).json.pools[0].state;
        await expect.poll(state).toBe('ready');
        expect(await wordFor(server, await server.token('web'))).toBe(word);
      }
    });

    it('are never Ready with a check-in that does not fit what is rendered already', async () => {
      const site = await newSite(api());
      await site.serve();
      const links = [{ path: '/etc/pilotlight', target: '/var/elsewhere' }];
      await site.own.create('web', { config: configWith({}, '3.2.0', { storage: { links } }) });
      await site.own.until('web');
      await site.own.pools.patch('web', { spec: { checkIn: true } });
      const seen = new Set<string | undefined>();
      const look = async () => seen.add((await site.own.condition('web'))?.reason);
      await expect.poll(look, { interval: 1 }).toContain('InvalidConfig');
      expect(seen).not.toContain('Rendered');
    });

    it('keep the user-data Secret current, and never touch a Secret of others', async () => {
      const site = await newSite(api());
      const team = await site.addTeam();
      const [pool, dir] = [`${team.namespace}:web`, scratchDir()];
      const issue = async () => {
        const { ca, pair } = await newChain();
        writeFiles(dir, { ca, cert: pair.cert, key: pair.key });
      };
      await issue();
      const files = ['ca', 'cert', 'key'].flatMap((name) => [`--${name}-file`, join(dir, name)]);
      const args = [...site.selector, ...files];
      const server = await site.serve({ args });
      await team.secrets.create({ metadata: { name: 'web' }, stringData: { value: 'theirs' } });
      await team.create('web', { config: saying('one'), userDataSecret: 'web' });
      await team.until('web', { status: 'False', reason: 'UserDataConflict' });
      expect(await team.userData('web')).toEqual({ value: 'theirs' });

      const isCurrent = (name = 'web') =>
        expect
          .poll(async () => [
            await team.userData(name),
            JSON.stringify(await server.userData(pool)),
          ])
          .toSatisfy(([data, text]) =>
            [data?.value, data?.userdata, data?.userData].every((one) => one === text),
          );
      await team.secrets.delete('web');
      await team.until('web');
      await isCurrent();
      expect(await team.userData('web')).toMatchObject({ format: 'ignition' });

      const { id } = (await server.api(`POST /pools/${pool}/tokens/rotate`)).json;
      await isCurrent();
      expect((await server.api(`DELETE /pools/${pool}/tokens/${id}`)).status).toBe(204);
      await isCurrent();
      await team.secrets.patch('web', { metadata: { labels: { a: 'b' } }, data: { value: null } });
      await isCurrent();
      expect((await team.secrets.get('web')).metadata.labels).toMatchObject({ a: 'b' });
      await team.secrets.delete('web');
      await isCurrent();

      const before = await team.userData('web');
      await issue();
      await expect.poll(() => team.userData('web')).not.toEqual(before);
      await isCurrent();

      await team.pools.patch('web', { spec: { userDataSecret: 'renamed' } });
      await team.until('web');
      await isCurrent('renamed');
      expect(await team.userData('web')).toBeUndefined();

      await server.stop();
      await site.serve({ args: [...args, '--public-url', 'https://ignition.example.com'] });
      await expect
        .poll(async () => (await team.userData('renamed'))?.value)
        .toContain('https://ignition.example.com/ignition');
    });

    it('do not end a token on schedule before the Secret holds the next one', async () => {
      const site = await newSite(api());
      const verbs = ['get', 'list', 'watch', 'create'];
      const rule = { apiGroups: [''], resources: ['secrets'], verbs };
      const team = await site.addTeam({ rules: [rule] });
      const server = await site.serve({ args: [...site.selector, '--rotate-every', '2s'] });
      await team.create('web', { config: saying('one'), userDataSecret: 'web' });
      await team.create('fixed', { config: saying('two'), rotateEvery: '0s' });
      await site.own.create('other', { config: saying('three') });
      await team.until('web', { status: 'False', reason: 'Forbidden' });

      const tokens = async (pool: string) =>
        (await server.api(`GET /pools/${pool}/tokens`)).json.tokens;
      await expect.poll(async () => (await tokens('other')).length).toBeGreaterThan(2);
      expect(await tokens(`${team.namespace}:fixed`)).toHaveLength(1);
      const [next, held, ...older] = await tokens(`${team.namespace}:web`);
      expect([held.state, held.expiresAt, older]).toEqual(['live', undefined, []]);
      expect(await wordFor(server, await team.token('web'))).toBe('one');

      const endOfHeld = async () =>
        (await tokens(`${team.namespace}:web`)).find(({ id }: typeof held) => id === held.id)
          .expiresAt;
      const revocation = await server.api(`DELETE /pools/${team.namespace}:web/tokens/${next.id}`);
      expect([revocation.status, await endOfHeld()]).toEqual([204, undefined]);

      // A pool that is pruned may come back to a Secret that still holds that token.
      await team.pools.delete('web');
      await server.until(`${team.namespace}:web`, 'missing');
      const [current] = await tokens(`${team.namespace}:web`);
      const second = await server.api(`DELETE /pools/${team.namespace}:web/tokens/${current.id}`);
      expect([second.status, await endOfHeld()]).toEqual([204, undefined]);

      await site.grant([{ ...rule, verbs: ['patch', 'delete'] }], team.namespace);
      await team.create('web', { config: saying('one'), userDataSecret: 'web' });
      // If the right has not taken effect at the first try, the next may be half a minute later.
      await expect.poll(endOfHeld, { timeout: 100_000 }).toBeDefined();
      expect(Date.parse(await endOfHeld())).toBeGreaterThan(Date.now() + 5 * 3_600_000);
    });

    it('keep their tokens while they are gone, or their namespace is not selected', async () => {
      const site = await newSite(api());
      const team = await site.addTeam();
      const replicas = await site.servePair(...site.selector, ...NO_HOLD);
      const pool = `${team.namespace}:web`;
      await team.configMaps.create(base('one'));
      await team.create('web', WEB);
      await team.until('web');
      const token = await team.token('web');
      const allGive = async (result: string | number) => {
        for (const one of replicas) await expect.poll(() => wordFor(one, token)).toBe(result);
      };

      const node = (await replicas[0].api(`POST /pools/${pool}/tokens`, { maxUses: 1 })).json;
      await team.select(false);
      await allGive(503);
      await team.select(true);
      await allGive('one');
      await team.pools.delete('web');
      await allGive(503);
      const { metadata } = await team.create('web', WEB);
      await team.until('web');
      await allGive('one');
      expect((await team.secrets.get('web')).metadata.ownerReferences).toMatchObject([
        { uid: metadata.uid },
      ]);

      expect(await wordFor(replicas[1], node.token)).toBe('one');
      expect(await wordFor(replicas[0], node.token)).toBe(401);
      const tokenSecrets = () =>
        site.secrets.list({ labelSelector: 'pilotlight.dev/kind=node-token' });
      expect((await tokenSecrets())[0].metadata.name).toMatch(/^pilotlight-ignition-pool-token-/);

      expect((await replicas[0].api(`DELETE /pools/${pool}`)).status).toBe(409);
      await team.pools.delete('web');
      await replicas[0].until(pool, 'missing');
      expect((await replicas[0].api(`DELETE /pools/${pool}`)).status).toBe(204);
      await allGive(401);
      expect(await tokenSecrets()).toEqual([]);
    });

    it('serve again after a short loss of the label, and say so if it went unseen', async () => {
      const site = await newSite(api());
      const team = await site.addTeam();
      const args = [...site.selector, ...NO_HOLD];
      const server = await site.serve({ args });
      await team.configMaps.create(base('one'));
      await team.create('web', WEB);
      await team.until('web');
      const token = await team.token('web');
      await team.configMaps.delete('base');
      await team.until('web', { reason: 'InputMissing' });
      await expect.poll(() => server.pool(`${team.namespace}:web`)).toHaveProperty('failure.code');
      await server.api('GET /pools?sync=true');

      // The label goes and returns during a read of the inputs that finds them unchanged.
      void server.child.kill('SIGSTOP');
      await team.configMaps.create(base('two'));
      await team.configMaps.delete('base');
      for (const selected of [false, true]) await team.select(selected);
      await team.secrets.delete('web');
      void server.child.kill('SIGCONT');
      await expect.poll(() => team.userData('web')).toBeDefined();
      expect(await wordFor(server, token)).toBe('one');

      await server.stop();
      await team.select(false);
      await site.serve({ args });
      await team.until('web', { status: 'False', reason: 'NotSelected' });
    });

    it('get their status and Secret whatever others have done to the Secret', async () => {
      const site = await newSite(api());
      const verbs = ['get', 'list', 'watch', 'create', 'patch', 'delete'];
      const team = await site.addTeam({
        rules: [{ apiGroups: [''], resources: ['secrets'], verbs }],
      });
      const server = await site.serve({ args: site.selector });
      await team.create('web', { config: saying('one'), userDataSecret: 'web' });
      await team.until('web');
      const adopter = { apiVersion: 'v1', kind: 'Pod', name: 'a', uid: 'a', controller: true };
      await team.secrets.patch('web', {
        metadata: { ownerReferences: [adopter] },
        data: { value: null },
      });
      await expect.poll(async () => (await team.userData('web'))?.value).toBeDefined();

      const roles = api().admin.resource('rbac.authorization.k8s.io/v1/roles', team.namespace);
      const [{ metadata: role }] = (await roles.list()) as [KubeObject];
      const allow = (some: string[]) =>
        roles.patch(role.name, {
          rules: [{ apiGroups: [''], resources: ['secrets'], verbs: some }],
        });
      await allow(verbs.slice(0, -1));
      await team.pools.patch('web', { spec: { userDataSecret: 'renamed' } });
      await team.until('web');
      const warnings = async () => (await team.pools.get('web')).status?.warnings;
      expect(await warnings()).toContainEqual(expect.stringMatching(/^Secret web .* not deleted/));
      await allow(verbs);
      await expect.poll(() => team.userData('web')).toBeUndefined();

      const undoAndReadLog = async () => {
        await team.secrets.patch('renamed', { data: { value: null } });
        return server.logs('IgnitionPool keeps needing writes; slowing down');
      };
      await expect.poll(undoAndReadLog, { interval: 200 }).toHaveLength(1);
    });

    it('say when the server lacks rights in their namespace, and recover', async () => {
      const site = await newSite(api());
      const team = await site.addTeam({ rules: [] });
      await site.serve({ args: site.selector });
      await team.configMaps.create(base('one'));
      await team.create('web', WEB);
      await team.until('web', {
        reason: 'Forbidden',
        message: expect.stringContaining('RoleBinding'),
      });
      await site.grant(SHIPPED_RULES.team, team.namespace);
      await team.until('web');
    });

    it('serve after a restart with no render, even if they cannot be listed', async () => {
      const cluster = await newCluster(api(), [
        ...SHIPPED_RULES.store,
        ...SHIPPED_RULES.ignitionPools,
      ]);
      const own = objectsIn(api(), cluster.namespace);
      await own.configMaps.create(base('one'));
      await own.create('web', WEB);
      const first = await cluster.serve();
      await own.until('web');
      const token = tokenIn((await own.userData('web'))?.value ?? '');
      await first.stop();

      const second = await cluster.serve({ args: NO_HOLD });
      expect(await wordFor(second, token)).toBe('one');
      await second.until('web');
      expect(await second.renders()).toBe(0);
      await second.stop();

      await api()
        .admin.resource('rbac.authorization.k8s.io/v1/roles', cluster.namespace)
        .patch(cluster.account.name, { rules: SHIPPED_RULES.store });
      const third = await cluster.serve({ args: NO_HOLD });
      expect(await third.pool('web')).toMatchObject({ state: 'stale' });
      expect(await wordFor(third, token)).toBe('one');
    });

    it('are warned of when the right to list them is granted and then lost again', async () => {
      const { namespace, account } = await newCluster(api());
      const { log, lines } = captureLog();
      const kubeconfig = await api().kubeconfig(account);
      const client = await connect({ kubeconfig, env: {}, namespace, watchSeconds: 1, log });
      const stop = new AbortController();
      onTestFinished(() => {
        stop.abort();
        client.close();
      });
      const ignore = () => undefined;
      const listeners = { onChange: ignore, onStatusChange: ignore, onListed: ignore };
      const watch = new PoolWatch({ client, log, ...listeners });
      await watch.start(stop.signal);

      const roles = api().admin.resource('rbac.authorization.k8s.io/v1/roles', namespace);
      await roles.patch(account.name, { rules: SHIPPED_RULES.ignitionPools });
      await objectsIn(api(), namespace).create('web', WEB);
      await expect.poll(() => watch.names()).toEqual(['web']);
      // A list has shown the first pool, so only a working watch can show the second.
      await objectsIn(api(), namespace).create('db', WEB);
      await expect.poll(() => watch.names()).toHaveLength(2);
      await roles.patch(account.name, { rules: SHIPPED_RULES.store });
      const refusals = () => lines.filter(({ msg }) => msg.includes('cannot be listed'));
      await expect.poll(refusals).toMatchObject([{ level: 30 }, { level: 40 }]);
    });

    it('leave a name to whichever had it first, a pool Secret or an IgnitionPool', async () => {
      const site = await newSite(api());
      const server = await site.serve();
      const word = async () => wordFor(server, await server.token('web'));
      await site.secrets.create(tokenSecret('web', { config: saying('secret') }));
      await server.until('web');
      await site.own.create('web', { config: saying('object') });
      await site.own.until('web', { status: 'False', reason: 'NameTaken' });
      expect(await word()).toBe('secret');

      await site.secrets.delete('web');
      await site.own.until('web');
      await site.secrets.create(tokenSecret('web', { config: saying('again') }));
      await expect.poll(() => server.logs('token Secret cannot be used')).toHaveLength(1);
      expect(await word()).toBe('object');

      await site.own.pools.delete('web');
      await server.until('web', 'missing');
      await server.api('DELETE /pools/web');
      await server.until('web');
      expect(await word()).toBe('again');
    });

    it('need a selector that the API server can parse', async () => {
      const site = await newSite(api());
      const { child } = await site.launch({ args: ['--namespace-selector', 'a in b'] });
      expect(await child.exited).toBe(2);
      expect(child.output).toMatch(/--namespace-selector: .*expected/);
    });
  });
});
