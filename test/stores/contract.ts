import { randomBytes } from 'node:crypto';
import { describe, expect, it } from 'vitest';
import { digestOf } from '../../src/base/digest.ts';
import type { Pool, PoolRecord } from '../../src/pools/pool.ts';
import type { Store } from '../../src/pools/store.ts';
import type { NodeToken } from '../../src/pools/token-records.ts';
import { PayloadGc } from '../../src/render/payload-gc.ts';
import { createAuthority } from '../../src/tls/issue.ts';
import { rotate } from '../../src/tokens/keyring.ts';
import { spend } from '../../src/tokens/node-token.ts';
import { mintSecret } from '../../src/tokens/token.ts';
import { captureLog, type LogLine } from '../support/log.ts';
import { describeCollections } from './collection-contract.ts';

/** An empty place for one test's pools. It cleans up after itself, open stores included. */
export interface StoreHarness {
  /** An opened store on that place. The suite closes one before it asks for the next. */
  open(): Promise<Store>;
  /** Adds a pool with one Ignition config and a current token, or replaces only its config. */
  putPool(name: string, config: string): Promise<void> | void;
  /** Takes the pool's definition away, as its owner would. */
  removePool(name: string): Promise<void> | void;
  /**
   * Stores `text` as a newer server would store a record of a new kind. Gives a function that reads
   * it back, with whatever else would show that it was written again.
   */
  putUnknownRecord(kind: string, name: string, text: string): Promise<() => unknown>;
  /** What the stores have logged. */
  lines: LogLine[];
}

export const configWith = (user: string) =>
  JSON.stringify({ ignition: { version: '3.2.0' }, passwd: { users: [{ name: user }] } });

export function configsOf(pool: Pool | undefined) {
  if (pool?.source.kind !== 'merge') return undefined;
  return pool.source.files.map(({ bytes }) => Buffer.from(bytes).toString());
}

export function nodeTokenFor(pool: Pool, fields: Partial<NodeToken> = {}): NodeToken {
  const digest = digestOf(mintSecret());
  return { digest, pool: pool.name, poolUid: pool.uid, issuedAt: Date.now(), uses: 0, ...fields };
}

export const rotated = (pool: Pool, secret = mintSecret()) => ({
  keyring: rotate(pool.keyring, secret, 3_600_000, Date.now()),
});

export const currentDigest = (pool: Pool) => digestOf(pool.keyring.current!.secret);

const RESULTS = {
  render: {
    key: digestOf('input'),
    digest: digestOf('payload'),
    bytes: 7,
    spec: '3.2.0',
    hasKernelArguments: true,
    renderedAt: 1_700_000_000_123,
    warnings: ['a "quoted"\nwarning'],
  },
  failure: { key: digestOf('next'), code: 'Timeout', stage: 'fetch', message: 'too slow ✗' },
  renderRequest: 'second',
  renderAnswer: 'first',
} satisfies Partial<PoolRecord>;

/** What every `Store` promises. `makeHarness` is called once in each test. */
export function describeStoreContract(makeHarness: () => Promise<StoreHarness> | StoreHarness) {
  async function start() {
    const harness = await makeHarness();
    await harness.putPool('worker', configWith('first'));
    const store = await harness.open();
    const reopen = async () => {
      await store.close();
      return harness.open();
    };
    return { harness, store, reopen, pool: store.index.pool('worker')! };
  }

  describe('pools', () => {
    it('has read every pool, with its token, once it is open', async () => {
      const { store, pool } = await start();
      expect(store.index.pools()).toEqual([pool]);
      expect(configsOf(pool)).toEqual([configWith('first')]);
      expect(store.index.bindings(currentDigest(pool))).toMatchObject([{ kind: 'current' }]);
      await expect(store.sync()).resolves.toBeUndefined();
    });

    it('follows a pool that is added, and gives it a token of its own', async () => {
      const { harness, store, pool } = await start();
      await harness.putPool('infra', configWith('other'));
      await expect.poll(() => configsOf(store.index.pool('infra'))).toEqual([configWith('other')]);
      const added = store.index.pool('infra')!;
      expect(added.uid).not.toBe(pool.uid);
      expect(currentDigest(added)).not.toBe(currentDigest(pool));
    });

    it('follows an edit, and keeps the identity and the token', async () => {
      const { harness, store, pool } = await start();
      await harness.putPool('worker', configWith('second'));
      await expect
        .poll(() => configsOf(store.index.pool('worker')))
        .toEqual([configWith('second')]);
      expect(store.index.pool('worker')).toMatchObject({ uid: pool.uid, keyring: pool.keyring });
    });

    it('offers no source for a pool that is removed', async () => {
      const { harness, store } = await start();
      await harness.removePool('worker');
      await expect.poll(() => store.index.pool('worker')?.source.kind ?? 'missing').toBe('missing');
    });

    it('shows an update at once, with the same source, and after a restart', async () => {
      const { store, pool, reopen } = await start();
      const changes = { ...RESULTS, ...rotated(pool) };
      const updated = await store.pools.update('worker', () => changes);
      expect(updated).toMatchObject(changes);
      expect(store.index.pool('worker')).toEqual(updated);
      expect(store.index.pool('worker')?.source).toBe(pool.source);
      expect(pool.render).toBeUndefined();
      expect((await reopen()).index.pool('worker')).toEqual(updated);
    });

    it('clears a field that is set to undefined, and keeps those not named', async () => {
      const { store, reopen } = await start();
      await store.pools.update('worker', () => RESULTS);
      await store.pools.update('worker', () => ({ failure: undefined }));
      const pool = (await reopen()).index.pool('worker');
      expect(pool?.failure).toBeUndefined();
      expect(pool?.render).toEqual(RESULTS.render);
    });

    it('writes nothing for a change that declines or throws', async () => {
      const { store, pool } = await start();
      const error = new Error('no');
      expect(await store.pools.update('worker', () => undefined)).toEqual(pool);
      const throwing = store.pools.update('worker', () => {
        throw error;
      });
      await expect(throwing).rejects.toBe(error);
      expect(store.index.pool('worker')).toEqual(pool);
    });

    it('refuses to update a pool that does not exist', async () => {
      const { store } = await start();
      const update = store.pools.update('nobody', () => RESULTS);
      await expect(update).rejects.toMatchObject({ code: 'NotFound' });
    });

    it('loses none of several racing rotations', async () => {
      const { store, reopen } = await start();
      const secrets = Array.from({ length: 8 }, mintSecret);
      await Promise.all(
        secrets.map((secret) => store.pools.update('worker', (pool) => rotated(pool, secret))),
      );
      const { index } = await reopen();
      for (const secret of secrets) expect(index.bindings(digestOf(secret))).toHaveLength(1);
    });

    it('deletes a pool only if the condition holds', async () => {
      const { store, pool } = await start();
      expect(await store.pools.delete('worker', () => false)).toBe(false);
      expect(await store.pools.delete('nobody', () => true)).toBe(false);
      expect(store.index.pool('worker')).toEqual(pool);
    });

    it('revives no token of a deleted pool when another takes its name', async () => {
      const { harness, store, pool, reopen } = await start();
      const token = nodeTokenFor(pool);
      await store.nodeTokens.create(token);
      expect(await store.pools.delete('worker', ({ uid }) => uid === pool.uid)).toBe(true);
      expect(store.index.bindings(currentDigest(pool))).toEqual([]);
      expect(store.index.nodeTokens()).toEqual([]);

      await harness.putPool('worker', configWith('first'));
      await expect.poll(() => store.index.pool('worker')).toBeDefined();
      const { index } = await reopen();
      expect(index.pool('worker')?.uid).not.toBe(pool.uid);
      expect(index.bindings(currentDigest(pool))).toEqual([]);
      expect(index.bindings(token.digest)).toEqual([]);
    });
  });

  describe('node tokens', () => {
    it('keeps every field of a token across a restart', async () => {
      const { store, pool, reopen } = await start();
      const token = nodeTokenFor(pool, {
        expiresAt: Date.now() + 60_000,
        maxUses: 3,
        uses: 1,
        ended: { as: 'revoked', at: Date.now() },
        hostname: 'node-1',
        config: '{\n  "note": "\\"é\\""\n}',
      });
      await store.nodeTokens.create(token);
      expect(store.index.bindings(token.digest)).toMatchObject([{ kind: 'node', token }]);
      expect((await reopen()).index.nodeTokens()).toEqual([token]);
    });

    it('lets exactly one of 20 racing requests spend a single use', async () => {
      const { store, pool, reopen } = await start();
      const token = nodeTokenFor(pool, { maxUses: 1 });
      await store.nodeTokens.create(token);
      const spendOne = () => store.nodeTokens.update(token.digest, (now) => spend(now, Date.now()));
      const results = await Promise.all(Array.from({ length: 20 }, spendOne));
      expect(results.filter(Boolean)).toMatchObject([{ uses: 1, ended: { as: 'spent' } }]);
      expect((await reopen()).index.nodeToken(token.digest)?.ended?.as).toBe('spent');
    });

    it('deletes a token for good, and may be asked twice', async () => {
      const { store, pool, reopen } = await start();
      const token = nodeTokenFor(pool);
      await store.nodeTokens.create(token);
      await store.nodeTokens.delete(token.digest);
      await store.nodeTokens.delete(token.digest);
      expect(await store.nodeTokens.update(token.digest, () => token)).toBeUndefined();
      expect(store.index.nodeTokens()).toEqual([]);
      expect((await reopen()).index.nodeTokens()).toEqual([]);
    });
  });

  it('keeps a blob apart from the payloads, even from one with the same bytes', async () => {
    const { store, reopen } = await start();
    const [both, blobOnly] = [Buffer.from('{}'), Buffer.from('[]')];
    await store.payloads.put(digestOf(both), both);
    for (const bytes of [both, blobOnly]) await store.blobs.put(digestOf(bytes), bytes);
    const again = await reopen();
    expect(await again.payloads.list()).toEqual([digestOf(both)]);
    await again.payloads.delete(digestOf(both));
    const blobs = { stored: again.blobs, needed: () => new Set([digestOf(both)]) };
    const gc = new PayloadGc(again, captureLog().log, blobs);
    for (const now of [0, 11 * 60_000]) await gc.sweep(now);
    expect(await again.blobs.list()).toEqual([digestOf(both)]);
    expect(await again.blobs.read(digestOf(both))).toEqual(both);
  });

  describe('payloads', () => {
    it.each([20, 5_000_000])('keeps %i incompressible bytes across a restart', async (size) => {
      const { store, reopen } = await start();
      const bytes = randomBytes(size);
      const digest = digestOf(bytes);
      await Promise.all([store.payloads.put(digest, bytes), store.payloads.put(digest, bytes)]);
      const again = await reopen();
      expect(await again.payloads.list()).toEqual([digest]);
      expect((await again.payloads.read(digest)).equals(bytes)).toBe(true);
    });

    it('reports a deleted payload as lost, and may be asked to delete it twice', async () => {
      const { store } = await start();
      const digest = digestOf('{}');
      await store.payloads.put(digest, Buffer.from('{}'));
      await store.payloads.delete(digest);
      await store.payloads.delete(digest);
      expect(await store.payloads.list()).toEqual([]);
      await expect(store.payloads.read(digest)).rejects.toMatchObject({ code: 'PayloadLost' });
    });

    it('reports a copy that does not match its digest as lost, until it is put again', async () => {
      const { store } = await start();
      const digest = digestOf('right');
      await store.payloads.put(digest, Buffer.from('wrong'));
      await expect(store.payloads.read(digest)).rejects.toMatchObject({ code: 'PayloadLost' });
      await store.payloads.put(digest, Buffer.from('right'));
      expect(String(await store.payloads.read(digest))).toBe('right');
    });
  });

  describe("the server's own secrets", () => {
    it('mints one admin token', async () => {
      const { store, reopen } = await start();
      const [first, second] = await Promise.all([
        store.credentials.adminToken(),
        store.credentials.adminToken(),
      ]);
      expect(first).toMatch(/^\S{32,}$/);
      expect(second).toBe(first);
      expect(await (await reopen()).credentials.adminToken()).toBe(first);
    });

    it('makes one CA and never replaces it', async () => {
      const { store, reopen } = await start();
      const [first, second] = await Promise.all(
        [1, 2].map(() => store.credentials.authority(createAuthority)),
      );
      expect(first?.cert).toContain('BEGIN CERTIFICATE');
      expect(second).toEqual(first);
      expect(await (await reopen()).credentials.authority(createAuthority)).toEqual(first);
    });
  });

  describeCollections(start);

  describe('a kind of record that this version does not know', () => {
    it('is not listed, collected, deleted or reported as damage', async () => {
      const { harness, pool, reopen } = await start();
      const token = nodeTokenFor(pool);
      const digest = digestOf('{}');
      // Each has the name or the content of a known record, so that only its kind tells it apart.
      const readers = await Promise.all([
        harness.putUnknownRecord('future-pool', 'worker', '{"format":7}'),
        harness.putUnknownRecord(
          'future-token',
          token.digest,
          JSON.stringify({ format: 1, ...token }),
        ),
        harness.putUnknownRecord('future-payload', digest, '{}'),
        harness.putUnknownRecord('future-note', 'worker', 'not JSON'),
      ]);
      const readAll = () => Promise.all(readers.map((read) => read()));
      const before = await readAll();

      const store = await reopen();
      await expect(store.sync()).resolves.toBeUndefined();
      expect(store.index.pools()).toEqual([pool]);
      expect(store.index.nodeTokens()).toEqual([]);
      expect(await store.payloads.list()).toEqual([]);

      await store.payloads.put(digest, Buffer.from('{}'));
      const gc = new PayloadGc(store, captureLog().log);
      for (const now of [0, 3_600_000]) await gc.sweep(now);
      expect(await store.payloads.list()).toEqual([]);
      await store.nodeTokens.create(token);
      expect(await store.pools.delete('worker', () => true)).toBe(true);
      await store.close();

      expect(await readAll()).toEqual(before);
      expect(harness.lines.filter(({ level }) => level >= 40)).toEqual([]);
    });
  });

  describe('terms', () => {
    it('gives a lone process one term, which ends with its signal', async () => {
      const { store } = await start();
      const stop = new AbortController();
      const seen: boolean[] = [];
      for await (const term of store.leadership.terms(stop.signal)) {
        seen.push(term.aborted);
        stop.abort();
        seen.push(term.aborted);
      }
      expect(seen).toEqual([false, true]);
    });
  });
}
