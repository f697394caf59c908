import { randomBytes } from 'node:crypto';
import { gunzipSync, gzipSync } from 'node:zlib';
import { describe, expect, it } from 'vitest';
import { digestOf } from '../../../src/base/digest.ts';
import type { Render } from '../../../src/pools/pool.ts';
import type { Store } from '../../../src/pools/store.ts';
import { PayloadGc } from '../../../src/render/payload-gc.ts';
import { createAuthority } from '../../../src/tls/issue.ts';
import { awaitsClaims, refundClaim, spend } from '../../../src/tokens/node-token.ts';
import { mintSecret } from '../../../src/tokens/token.ts';
import { UseCounter } from '../../../src/tokens/use-counter.ts';
import { API_SERVER_PROGRAMS } from '../../support/api-server.ts';
import { SHIPPED_RULES, useApiServer } from '../../support/cluster.ts';
import type { Rule } from '../../support/kube-accounts.ts';
import { WRITE_VERBS } from '../../support/kube-audit.ts';
import { findPrograms } from '../../support/programs.ts';
import {
  ANNOTATIONS,
  type Marks,
  nodePoolSecret,
  secretPatch,
} from '../../support/token-secret.ts';
import { configWith, nodeTokenFor, rotated } from '../contract.ts';
import { newNamespace } from './namespace.ts';

const UNAVAILABLE = { code: 'Unavailable' };
const PAYLOAD_PARTS = { labelSelector: 'pilotlight.dev/kind=payload' };

async function publish(store: Store, bytes: Buffer) {
  const render: Render = {
    key: 'key',
    digest: digestOf(bytes),
    bytes: bytes.length,
    spec: '3.2.0',
    hasKernelArguments: false,
    renderedAt: Date.now(),
    warnings: [],
  };
  await store.payloads.put(render.digest, bytes);
  await store.pools.update('worker', () => ({ render }));
}

describe.skipIf(!(await findPrograms(...API_SERVER_PROGRAMS)))('Kubernetes stores', () => {
  const api = useApiServer();

  async function start({ marks, rules }: { marks?: Marks; rules?: Rule[] } = {}) {
    const place = await newNamespace(api(), rules);
    await place.secrets.create(nodePoolSecret('worker', configWith('first'), {}, marks));
    const relay = await place.relay();
    const store = await place.open(relay.port);
    /** Closing ends the watch and nothing else, so the view stays behind for certain. */
    const deafen = () => store.close();
    return { ...place, relay, store, deafen, pool: store.index.pool('worker')! };
  }

  describe('that race', () => {
    it('lose none of 20 rotations, and spend a single use once', async () => {
      const { store, open, pool } = await start();
      const stores = [store, ...(await Promise.all(Array.from({ length: 19 }, () => open())))];
      const tokens = stores.map(mintSecret);
      await Promise.all(
        stores.map((one, i) => one.pools.update('worker', (now) => rotated(now, tokens[i]))),
      );
      await store.sync();
      for (const token of tokens) expect(store.index.bindings(digestOf(token))).toHaveLength(1);

      const single = nodeTokenFor(pool, { maxUses: 1 });
      await store.nodeTokens.create(single);
      const spent = await Promise.all(
        stores.map((one) => one.nodeTokens.update(single.digest, (now) => spend(now, Date.now()))),
      );
      expect(spent.filter(Boolean)).toHaveLength(1);
    });

    it("see each other's open claims, and get a refunded use back", async () => {
      const { store, open, pool } = await start();
      const other = await open();
      const { digest, ...rest } = nodeTokenFor(pool, { maxUses: 1 });
      await store.nodeTokens.create({ digest, ...rest });
      const [ours, theirs] = [store, other].map(({ nodeTokens }) => new UseCounter(nodeTokens));

      const unsent = ours.claim(digest);
      expect(await unsent.granted).toBe(true);
      const refused = theirs.claim(digest);
      expect(await refused.granted).toBe(false);
      refused.close('unsent');
      expect(awaitsClaims(other.index.nodeToken(digest))).toBe(true);
      unsent.close('unsent');
      await ours.settled();

      const sent = theirs.claim(digest);
      expect(await sent.granted).toBe(true);
      sent.close('sent');
      await theirs.settled();
      expect(await ours.claim(digest).granted).toBe(false);
      expect(awaitsClaims(store.index.nodeToken(digest))).toBe(false);
    });

    it('keep a write that arrives after its refund from spending a use', async () => {
      const { store, secrets, pool } = await start();
      const token = nodeTokenFor(pool, { maxUses: 1 });
      await store.nodeTokens.create(token);
      const name = `pilotlight-node-token-${token.digest}`;
      const { resourceVersion } = (await secrets.get(name)).metadata;
      await store.nodeTokens.update(token.digest, (stored) => refundClaim(stored, 'under way'));
      const late = secrets.patch(name, { metadata: { resourceVersion }, data: {} });
      await expect(late).rejects.toMatchObject({ status: 409 });
      expect(store.index.nodeToken(token.digest).uses).toBe(0);
    });

    it('agree on the admin token, the peer token and the CA', async () => {
      const { store, open } = await start();
      const [first, second] = await Promise.all(
        [store, await open()].map((one) =>
          Promise.all([
            one.credentials.adminToken(),
            one.credentials.peerToken(),
            one.credentials.authority(createAuthority),
          ]),
        ),
      );
      expect(second).toEqual(first);
      expect(first[0]).not.toBe(first[1]);
    });
  });

  describe('whose watch is behind', () => {
    it('catch up on sync with what was added, changed, made anew and deleted', async () => {
      const { store, secrets, deafen, pool } = await start();
      for (const name of ['edited', 'deleted']) await secrets.create(nodePoolSecret(name, 'a'));
      await store.sync();
      await deafen();
      await secrets.create(nodePoolSecret('added', 'a'));
      await secrets.patch('edited', secretPatch({ token: 'new' }));
      await secrets.delete('deleted');
      await secrets.delete('worker');
      await secrets.create(nodePoolSecret('worker', 'a'));
      expect(store.index.pool('added')).toBeUndefined();

      await store.sync();
      const names = store.index.pools().map(({ name }) => name);
      expect(names.sort()).toEqual(['added', 'edited', 'worker']);
      expect(store.index.bindings(digestOf('new'))).toHaveLength(1);
      expect(store.index.pool('worker')?.uid).not.toBe(pool.uid);
    });

    it('judge every update and delete on a fresh read', async () => {
      const marks = { expiresAt: '2020-01-01T00:00:00Z' };
      const { store, secrets, deafen } = await start({ marks });
      await deafen();
      await secrets.patch('worker', secretPatch({}, { expiresAt: null }));
      await secrets.create(nodePoolSecret('added', 'a', { token: 'new' }));

      expect(await store.pools.delete('worker', (pool) => pool.expiresAt !== undefined)).toBe(
        false,
      );
      const added = await store.pools.update('added', () => undefined);
      expect(added.keyring.current?.secret).toBe('new');
    });
  });

  describe('without the API server', () => {
    it('stop waiting for a sync that gets no answer', async () => {
      const { store, relay } = await start();
      relay.silence();
      await expect(store.sync()).rejects.toMatchObject(UNAVAILABLE);
    });

    it('are unavailable, but call no payload lost and still know the admin token', async () => {
      const { store, relay } = await start();
      await store.payloads.put(digestOf('{}'), Buffer.from('{}'));
      const adminToken = await store.credentials.adminToken();
      await relay.refuse();
      await expect(store.sync()).rejects.toMatchObject(UNAVAILABLE);
      expect(await store.credentials.adminToken()).toBe(adminToken);
      await expect(store.payloads.read(digestOf('{}'))).rejects.toMatchObject(UNAVAILABLE);
      await expect(store.pools.update('worker', rotated)).rejects.toMatchObject(UNAVAILABLE);
    });

    it('keep trying to mark a pool as reached, in one loop however many nodes come', async () => {
      const { store, relay, pool, secrets, lines, requests } = await start();
      await relay.refuse();
      for (let node = 0; node < 100; node++) store.pools.markReached(pool);
      const warnings = () => lines.filter(({ msg }) => msg.startsWith('reached mark'));
      await expect.poll(warnings).not.toEqual([]);
      await relay.recover();
      await expect
        .poll(async () => (await secrets.get('worker')).metadata.annotations)
        .toMatchObject({ [ANNOTATIONS.reached]: 'True' });
      expect(warnings()).toHaveLength(1);
      expect(await requests({ verb: 'patch' })).toHaveLength(1);
    });
  });

  describe('in a shared namespace', () => {
    it('sync without a list while the other Secrets are large and the watch works', async () => {
      const { store, secrets, requests, deafen } = await start();
      const data = { value: randomBytes(1_000_000).toString('base64') };
      for (const name of 'abcde') await secrets.create({ metadata: { name }, data });
      await secrets.create(nodePoolSecret('seen', 'a'));
      await expect.poll(() => store.index.pool('seen')).toBeDefined();
      const lists = async () => (await requests({ verb: 'list', resource: 'secrets' })).length;
      const before = await lists();
      for (const token of ['one', 'two']) {
        await secrets.patch('worker', secretPatch({ token }));
        await store.sync();
        expect(store.index.bindings(digestOf(token))).toHaveLength(1);
      }
      expect(await lists()).toBe(before);

      await deafen();
      await secrets.create(nodePoolSecret('unseen', 'a'));
      await store.sync();
      expect(store.index.pool('unseen')).toBeDefined();
    });

    it('take neither other Secrets nor terminating ones for pools', async () => {
      const { store, secrets } = await start();
      await secrets.create({ metadata: { name: 'other' }, stringData: { token: 'x' } });
      await secrets.patch('worker', { metadata: { finalizers: ['example.test/hold'] } });
      await secrets.delete('worker');
      await store.sync();
      expect(store.index.pools()).toEqual([]);
      for (const name of ['other', 'worker', '..', 'a/b']) {
        await expect(store.pools.update(name, rotated)).rejects.toMatchObject({ code: 'NotFound' });
      }
    });

    it('leave a record of a newer format untouched, and refuse no token meanwhile', async () => {
      const { store, secrets, pool, requests } = await start();
      await secrets.patch('worker', secretPatch({ 'pilotlight.json': '{"format":2}' }));
      await expect(store.sync()).rejects.toMatchObject(UNAVAILABLE);
      expect(store.index.pool('worker')?.source).toMatchObject({
        kind: 'invalid',
        message: expect.stringContaining('format 2'),
      });
      store.pools.markReached(pool);
      await expect(store.pools.update('worker', rotated)).rejects.toMatchObject(UNAVAILABLE);
      await expect(store.pools.delete('worker', () => true)).rejects.toMatchObject(UNAVAILABLE);
      expect(await requests({ verb: WRITE_VERBS, resource: 'secrets' })).toEqual([]);

      await secrets.patch('worker', secretPatch({ 'pilotlight.json': null }));
      await expect(store.sync()).resolves.toBeUndefined();
    });

    it('refuse no token while a node token cannot be read', async () => {
      const { store, secrets, pool } = await start();
      const token = nodeTokenFor(pool);
      await store.nodeTokens.create(token);
      const name = `pilotlight-node-token-${token.digest}`;
      await secrets.patch(name, secretPatch({ 'pilotlight.json': '{"format":2}' }));
      await expect(store.sync()).rejects.toThrow(name);
      await expect(store.nodeTokens.delete(token.digest)).rejects.toMatchObject(UNAVAILABLE);
    });

    it('say why an immutable Secret cannot be a pool', async () => {
      const { store, secrets } = await start();
      await secrets.patch('worker', { immutable: true });
      await store.sync();
      await expect(store.pools.update('worker', rotated)).rejects.toThrow(/is immutable/);
    });

    it('follow an edit of the admin token, and let nobody in while it is empty', async () => {
      const { store, secrets } = await start();
      await store.credentials.adminToken();
      await secrets.patch('pilotlight-admin-token', secretPatch({ token: 'chosen\n' }));
      await expect.poll(() => store.credentials.adminToken()).toBe('chosen');
      await secrets.patch('pilotlight-admin-token', secretPatch({ token: '' }));
      await store.sync();
      await expect(store.credentials.adminToken()).rejects.toMatchObject(UNAVAILABLE);
    });

    it('do not replace a CA that is damaged', async () => {
      const { store, secrets } = await start();
      await secrets.create({ metadata: { name: 'pilotlight-ca' }, stringData: { 'tls.crt': 'x' } });
      await expect(store.credentials.authority(createAuthority)).rejects.toMatchObject({
        code: 'BadSetting',
      });
    });
  });

  describe('with payloads', () => {
    it.each([
      ['deleted', undefined],
      ['changed', { data: { part: 'AAAA' } }],
      ['unlabelled', { metadata: { labels: null } }],
    ])('find out that a part was %s, and repair it', async (_, patch) => {
      const { store, secrets } = await start();
      const bytes = randomBytes(1_100_000);
      const digest = digestOf(bytes);
      await store.payloads.put(digest, bytes);
      const [, { metadata }] = await secrets.list(PAYLOAD_PARTS);
      await (patch ? secrets.patch(metadata.name, patch) : secrets.delete(metadata.name));
      await expect(store.payloads.read(digest)).rejects.toMatchObject({ code: 'PayloadLost' });
      await store.payloads.put(digest, bytes);
      expect(digestOf(await store.payloads.read(digest))).toBe(digest);
    });

    it("store, read, list and delete one without a list of the namespace's Secrets", async () => {
      const { store, open, requests } = await start();
      const other = await open();
      const lists = async () => (await requests({ verb: 'list', resource: 'secrets' })).length;
      const before = await lists();
      const bytes = randomBytes(1_100_000);
      const digest = digestOf(bytes);
      for (let times = 0; times < 2; times++) await store.payloads.put(digest, bytes);
      await store.payloads.put(digestOf('last'), Buffer.from('last'));
      await expect.poll(() => other.payloads.list()).toEqual([digest, digestOf('last')]);
      expect(digestOf(await other.payloads.read(digest))).toBe(digest);
      await other.payloads.delete(digest);
      await expect.poll(() => store.payloads.list()).toEqual([digestOf('last')]);
      expect(await lists()).toBe(before);
    });

    it('read one that their watch has not delivered', async () => {
      const { store, open, deafen } = await start();
      await deafen();
      await (await open()).payloads.put(digestOf('new'), Buffer.from('new'));
      expect(`${await store.payloads.read(digestOf('new'))}`).toBe('new');
    });

    it('take a copy that was packed differently, and make no second one', async () => {
      const { store, secrets, open } = await start();
      const bytes = Buffer.from('payload '.repeat(1000));
      await store.payloads.put(digestOf(bytes), bytes);
      const [{ metadata }] = await secrets.list(PAYLOAD_PARTS);
      const { labels, annotations } = metadata;
      await secrets.delete(metadata.name);
      await secrets.create({
        metadata: { name: metadata.name.replace(/\w+-0$/, '00000000-0'), labels, annotations },
        data: { part: gzipSync(bytes, { level: 0 }).toString('base64') },
      });
      await (await open()).payloads.put(digestOf(bytes), bytes);
      expect(await store.payloads.read(digestOf(bytes))).toEqual(bytes);
      expect(await secrets.list(PAYLOAD_PARTS)).toHaveLength(1);
    });

    it('remove every part of one that no pool has needed for ten minutes', async () => {
      const { store, secrets, log } = await start();
      await publish(store, randomBytes(1_100_000));
      await publish(store, Buffer.from('needed'));
      const collector = new PayloadGc(store, log);
      for (const now of [0, 599_999]) await collector.sweep(now);
      expect(await secrets.list(PAYLOAD_PARTS)).toHaveLength(3);
      await collector.sweep(600_000);
      expect(await secrets.list(PAYLOAD_PARTS)).toHaveLength(1);
      expect(`${await store.payloads.read(digestOf('needed'))}`).toBe('needed');
    });

    it('leave one of a newer format alone, and still rotate its in-place pool', async () => {
      const { store, secrets, data } = await start();
      const bytes = Buffer.from('newer');
      await publish(store, bytes);
      const [{ metadata }] = await secrets.list(PAYLOAD_PARTS);
      const annotations = { 'pilotlight.dev/format': '2' };
      const newer = await secrets.patch(metadata.name, { metadata: { annotations } });

      await expect(store.payloads.read(digestOf(bytes))).rejects.toMatchObject(UNAVAILABLE);
      await expect(store.payloads.put(digestOf(bytes), bytes)).rejects.toThrow('newer Pilotlight');
      await expect.poll(() => store.payloads.list()).toEqual([]);
      await store.payloads.delete(digestOf(bytes));
      expect(await secrets.get(metadata.name)).toEqual(newer);

      await secrets.patch('worker', secretPatch({}, { upgradeType: 'InPlace' }));
      await store.pools.update('worker', (pool) => rotated(pool, 'next'));
      expect(await data('worker')).toMatchObject({ token: 'next' });
    });

    it('read their own copy of one that a newer format has too', async () => {
      const { store, secrets } = await start();
      await store.payloads.put(digestOf('both'), Buffer.from('both'));
      const [{ metadata }] = await secrets.list(PAYLOAD_PARTS);
      const annotations = { 'pilotlight.dev/format': '2' };
      await secrets.create({ metadata: { name: 'newer', labels: metadata.labels, annotations } });
      expect(`${await store.payloads.read(digestOf('both'))}`).toBe('both');
    });

    it('copy one into an in-place Secret, or else say that it does not fit', async () => {
      const { store, data } = await start({ marks: { upgradeType: 'InPlace', nodePool: '' } });
      await publish(store, Buffer.from('small'));
      const { payload, reason } = await data('worker');
      expect([`${gunzipSync(Buffer.from(payload, 'base64'))}`, reason]).toEqual([
        'small',
        'AsExpected',
      ]);

      await publish(store, randomBytes(800_000));
      expect(await data('worker')).toMatchObject({ reason: 'PayloadTooLarge' });
      expect(Object.keys(await data('worker'))).not.toContain('payload');
      expect(store.index.pool('worker')?.render?.bytes).toBe(800_000);
    });
  });

  describe('with fewer rights', () => {
    const without = (resource: string, verb: string) =>
      SHIPPED_RULES.store
        .map((rule) => ({
          ...rule,
          verbs: rule.verbs.filter((one) => one !== verb || !rule.resources.includes(resource)),
        }))
        .filter(({ verbs }) => verbs.length > 0);

    it.each([
      ['list', 'secrets'],
      ['watch', 'secrets'],
      ['patch', 'leases'],
    ])('do not open without %s %s, and name it', async (verb, resource) => {
      await expect(start({ rules: without(resource, verb) })).rejects.toMatchObject({
        code: 'BadSetting',
        message: expect.stringMatching(`may not: ${verb} ${resource}$`),
      });
    });

    it('work without Events, and say so once', async () => {
      const { store, lines } = await start({ rules: without('events', 'create') });
      for (let i = 0; i < 3; i++) await store.pools.update('worker', rotated);
      await store.close();
      await expect.poll(() => lines.filter(({ msg }) => /events/.test(msg))).toHaveLength(1);
    });
  });
});
