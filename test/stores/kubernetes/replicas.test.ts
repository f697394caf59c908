import { randomBytes } from 'node:crypto';
import { gunzipSync, gzipSync } from 'node:zlib';
import { describe, expect, it } from 'vitest';
import { Collector } from '../../../src/payloads/collector.ts';
import { spend } from '../../../src/pools/node-token.ts';
import type { Render } from '../../../src/pools/pool.ts';
import type { Store } from '../../../src/pools/store.ts';
import { digestOf, mintSecret } from '../../../src/pools/token.ts';
import { createAuthority } from '../../../src/tls/issue.ts';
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
  await store.putPayload(render.digest, bytes);
  await store.updatePool('worker', () => ({ render }));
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
    return { ...place, relay, store, deafen, pool: store.catalog.pool('worker')! };
  }

  describe('that race', () => {
    it('lose none of 20 rotations, and spend a single use once', async () => {
      const { store, open, pool } = await start();
      const stores = [store, ...(await Promise.all(Array.from({ length: 19 }, () => open())))];
      const tokens = stores.map(mintSecret);
      await Promise.all(
        stores.map((one, i) => one.updatePool('worker', (now) => rotated(now, tokens[i]))),
      );
      await store.confirm();
      for (const token of tokens) expect(store.catalog.claims(digestOf(token))).toHaveLength(1);

      const single = nodeTokenFor(pool, { maxUses: 1 });
      await store.createNodeToken(single);
      const spent = await Promise.all(
        stores.map((one) => one.updateNodeToken(single.digest, (now) => spend(now, Date.now()))),
      );
      expect(spent.filter(Boolean)).toHaveLength(1);
    });

    it('agree on the admin token, the peer token and the CA', async () => {
      const { store, open } = await start();
      const [first, second] = await Promise.all(
        [store, await open()].map((one) =>
          Promise.all([one.adminToken(), one.peerToken(), one.authority(createAuthority)]),
        ),
      );
      expect(second).toEqual(first);
      expect(first[0]).not.toBe(first[1]);
    });
  });

  describe('whose watch is behind', () => {
    it('catch up on confirm with what was added, changed, made anew and deleted', async () => {
      const { store, secrets, deafen, pool } = await start();
      for (const name of ['edited', 'deleted']) await secrets.create(nodePoolSecret(name, 'a'));
      await store.confirm();
      await deafen();
      await secrets.create(nodePoolSecret('added', 'a'));
      await secrets.patch('edited', secretPatch({ token: 'new' }));
      await secrets.delete('deleted');
      await secrets.delete('worker');
      await secrets.create(nodePoolSecret('worker', 'a'));
      expect(store.catalog.pool('added')).toBeUndefined();

      await store.confirm();
      const names = store.catalog.pools().map(({ name }) => name);
      expect(names.sort()).toEqual(['added', 'edited', 'worker']);
      expect(store.catalog.claims(digestOf('new'))).toHaveLength(1);
      expect(store.catalog.pool('worker')?.uid).not.toBe(pool.uid);
    });

    it('judge every update and delete on a fresh read', async () => {
      const marks = { expiresAt: '2020-01-01T00:00:00Z' };
      const { store, secrets, deafen } = await start({ marks });
      await deafen();
      await secrets.patch('worker', secretPatch({}, { expiresAt: null }));
      await secrets.create(nodePoolSecret('added', 'a', { token: 'new' }));

      expect(await store.deletePool('worker', (pool) => pool.expiresAt !== undefined)).toBe(false);
      const added = await store.updatePool('added', () => undefined);
      expect(added.keyring.current?.secret).toBe('new');
    });
  });

  describe('without the API server', () => {
    it('stop waiting for a confirmation that does not come', async () => {
      const { store, relay } = await start();
      relay.silence();
      await expect(store.confirm()).rejects.toMatchObject(UNAVAILABLE);
    });

    it('are unavailable, but call no payload lost and still know the admin token', async () => {
      const { store, relay } = await start();
      await store.putPayload(digestOf('{}'), Buffer.from('{}'));
      const adminToken = await store.adminToken();
      await relay.refuse();
      await expect(store.confirm()).rejects.toMatchObject(UNAVAILABLE);
      expect(await store.adminToken()).toBe(adminToken);
      await expect(store.readPayload(digestOf('{}'))).rejects.toMatchObject(UNAVAILABLE);
      await expect(store.updatePool('worker', rotated)).rejects.toMatchObject(UNAVAILABLE);
    });

    it('keep trying to mark a pool as reached, in one loop however many nodes come', async () => {
      const { store, relay, pool, secrets, lines, requests } = await start();
      await relay.refuse();
      for (let node = 0; node < 100; node++) store.markReached(pool);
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
    it('take neither other Secrets nor terminating ones for pools', async () => {
      const { store, secrets } = await start();
      await secrets.create({ metadata: { name: 'other' }, stringData: { token: 'x' } });
      await secrets.patch('worker', { metadata: { finalizers: ['example.test/hold'] } });
      await secrets.delete('worker');
      await store.confirm();
      expect(store.catalog.pools()).toEqual([]);
      for (const name of ['other', 'worker', '..', 'a/b']) {
        await expect(store.updatePool(name, rotated)).rejects.toMatchObject({ code: 'NotFound' });
      }
    });

    it('leave a record of a newer format untouched, and refuse no token meanwhile', async () => {
      const { store, secrets, pool, requests } = await start();
      await secrets.patch('worker', secretPatch({ 'pilotlight.json': '{"format":2}' }));
      await expect(store.confirm()).rejects.toMatchObject(UNAVAILABLE);
      expect(store.catalog.pool('worker')?.source).toMatchObject({
        kind: 'invalid',
        message: expect.stringContaining('format 2'),
      });
      store.markReached(pool);
      await expect(store.updatePool('worker', rotated)).rejects.toMatchObject(UNAVAILABLE);
      await expect(store.deletePool('worker', () => true)).rejects.toMatchObject(UNAVAILABLE);
      expect(await requests({ verb: WRITE_VERBS, resource: 'secrets' })).toEqual([]);

      await secrets.patch('worker', secretPatch({ 'pilotlight.json': null }));
      await expect(store.confirm()).resolves.toBeUndefined();
    });

    it('refuse no token while a node token cannot be read', async () => {
      const { store, secrets, pool } = await start();
      const token = nodeTokenFor(pool);
      await store.createNodeToken(token);
      const name = `pilotlight-node-token-${token.digest}`;
      await secrets.patch(name, secretPatch({ 'pilotlight.json': '{"format":2}' }));
      await expect(store.confirm()).rejects.toThrow(name);
      await expect(store.deleteNodeToken(token.digest)).rejects.toMatchObject(UNAVAILABLE);
    });

    it('say why an immutable Secret cannot be a pool', async () => {
      const { store, secrets } = await start();
      await secrets.patch('worker', { immutable: true });
      await store.confirm();
      await expect(store.updatePool('worker', rotated)).rejects.toThrow(/is immutable/);
    });

    it('follow an edit of the admin token, and let nobody in while it is empty', async () => {
      const { store, secrets } = await start();
      await store.adminToken();
      await secrets.patch('pilotlight-admin-token', secretPatch({ token: 'chosen\n' }));
      await expect.poll(() => store.adminToken()).toBe('chosen');
      await secrets.patch('pilotlight-admin-token', secretPatch({ token: '' }));
      await store.confirm();
      await expect(store.adminToken()).rejects.toMatchObject(UNAVAILABLE);
    });

    it('do not replace a CA that is damaged', async () => {
      const { store, secrets } = await start();
      await secrets.create({ metadata: { name: 'pilotlight-ca' }, stringData: { 'tls.crt': 'x' } });
      await expect(store.authority(createAuthority)).rejects.toMatchObject({ code: 'BadSetting' });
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
      await store.putPayload(digest, bytes);
      const [, { metadata }] = await secrets.list(PAYLOAD_PARTS);
      await (patch ? secrets.patch(metadata.name, patch) : secrets.delete(metadata.name));
      await expect(store.readPayload(digest)).rejects.toMatchObject({ code: 'PayloadLost' });
      await store.putPayload(digest, bytes);
      expect(digestOf(await store.readPayload(digest))).toBe(digest);
    });

    it('take a copy that was packed differently, and make no second one', async () => {
      const { store, secrets } = await start();
      const bytes = Buffer.from('payload '.repeat(1000));
      await store.putPayload(digestOf(bytes), bytes);
      const [{ metadata }] = await secrets.list(PAYLOAD_PARTS);
      const { labels, annotations } = metadata;
      await secrets.delete(metadata.name);
      await secrets.create({
        metadata: { name: metadata.name.replace(/\w+-0$/, '00000000-0'), labels, annotations },
        data: { part: gzipSync(bytes, { level: 0 }).toString('base64') },
      });
      await store.putPayload(digestOf(bytes), bytes);
      expect(await store.readPayload(digestOf(bytes))).toEqual(bytes);
      expect(await secrets.list(PAYLOAD_PARTS)).toHaveLength(1);
    });

    it('remove every part of one that no pool has needed for ten minutes', async () => {
      const { store, secrets, log } = await start();
      await publish(store, randomBytes(1_100_000));
      await publish(store, Buffer.from('needed'));
      const collector = new Collector(store, log);
      for (const now of [0, 599_999]) await collector.sweep(now);
      expect(await secrets.list(PAYLOAD_PARTS)).toHaveLength(3);
      await collector.sweep(600_000);
      expect(await secrets.list(PAYLOAD_PARTS)).toHaveLength(1);
      expect(`${await store.readPayload(digestOf('needed'))}`).toBe('needed');
    });

    it('leave one of a newer format alone, and still rotate its in-place pool', async () => {
      const { store, secrets, data } = await start();
      const bytes = Buffer.from('newer');
      await publish(store, bytes);
      const [{ metadata }] = await secrets.list(PAYLOAD_PARTS);
      const annotations = { 'pilotlight.dev/format': '2' };
      const newer = await secrets.patch(metadata.name, { metadata: { annotations } });

      await expect(store.readPayload(digestOf(bytes))).rejects.toMatchObject(UNAVAILABLE);
      await expect(store.putPayload(digestOf(bytes), bytes)).rejects.toThrow('newer Pilotlight');
      expect(await store.listPayloads()).toEqual([]);
      await store.deletePayload(digestOf(bytes));
      expect(await secrets.get(metadata.name)).toEqual(newer);

      await secrets.patch('worker', secretPatch({}, { upgradeType: 'InPlace' }));
      await store.updatePool('worker', (pool) => rotated(pool, 'next'));
      expect(await data('worker')).toMatchObject({ token: 'next' });
    });

    it('read their own copy of one that a newer format has too', async () => {
      const { store, secrets } = await start();
      await store.putPayload(digestOf('both'), Buffer.from('both'));
      const [{ metadata }] = await secrets.list(PAYLOAD_PARTS);
      const annotations = { 'pilotlight.dev/format': '2' };
      await secrets.create({ metadata: { name: 'newer', labels: metadata.labels, annotations } });
      expect(`${await store.readPayload(digestOf('both'))}`).toBe('both');
    });

    it('copy one into an in-place Secret, or else say that it does not fit', async () => {
      const { store, data } = await start({ marks: { upgradeType: 'InPlace' } });
      await publish(store, Buffer.from('small'));
      const { payload, reason } = await data('worker');
      expect([`${gunzipSync(Buffer.from(payload, 'base64'))}`, reason]).toEqual([
        'small',
        'AsExpected',
      ]);

      await publish(store, randomBytes(800_000));
      expect(await data('worker')).toMatchObject({ reason: 'PayloadTooLarge' });
      expect(Object.keys(await data('worker'))).not.toContain('payload');
      expect(store.catalog.pool('worker')?.render?.bytes).toBe(800_000);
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
      for (let i = 0; i < 3; i++) await store.updatePool('worker', rotated);
      await store.close();
      await expect.poll(() => lines.filter(({ msg }) => /events/.test(msg))).toHaveLength(1);
    });
  });
});
