import { randomBytes } from 'node:crypto';
import { describe, expect, it } from 'vitest';
import { rotate } from '../../src/pools/keyring.ts';
import { type NodeToken, spend } from '../../src/pools/node-token.ts';
import type { Pool, PoolRecord } from '../../src/pools/pool.ts';
import type { Store } from '../../src/pools/store.ts';
import { digestOf, mintSecret } from '../../src/pools/token.ts';
import { createAuthority } from '../../src/tls/issue.ts';

/** An empty place for one test's pools. It cleans up after itself, open stores included. */
export interface StoreHarness {
  /** An opened store on that place. The suite closes one before it asks for the next. */
  open(): Promise<Store>;
  /** Adds a pool with one Ignition config and a current token, or replaces only its config. */
  putPool(name: string, config: string): Promise<void> | void;
  /** Takes the pool's definition away, as its owner would. */
  removePool(name: string): Promise<void> | void;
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
    return { harness, store, reopen, pool: store.catalog.pool('worker')! };
  }

  describe('pools', () => {
    it('has read every pool, with its token, once it is open', async () => {
      const { store, pool } = await start();
      expect(store.catalog.pools()).toEqual([pool]);
      expect(configsOf(pool)).toEqual([configWith('first')]);
      expect(store.catalog.claims(currentDigest(pool))).toMatchObject([{ kind: 'current' }]);
      await expect(store.confirm()).resolves.toBeUndefined();
    });

    it('follows a pool that is added, and gives it a token of its own', async () => {
      const { harness, store, pool } = await start();
      await harness.putPool('infra', configWith('other'));
      await expect
        .poll(() => configsOf(store.catalog.pool('infra')))
        .toEqual([configWith('other')]);
      const added = store.catalog.pool('infra')!;
      expect(added.uid).not.toBe(pool.uid);
      expect(currentDigest(added)).not.toBe(currentDigest(pool));
    });

    it('follows an edit, and keeps the identity and the token', async () => {
      const { harness, store, pool } = await start();
      await harness.putPool('worker', configWith('second'));
      await expect
        .poll(() => configsOf(store.catalog.pool('worker')))
        .toEqual([configWith('second')]);
      expect(store.catalog.pool('worker')).toMatchObject({ uid: pool.uid, keyring: pool.keyring });
    });

    it('offers no source for a pool that is removed', async () => {
      const { harness, store } = await start();
      await harness.removePool('worker');
      await expect
        .poll(() => store.catalog.pool('worker')?.source.kind ?? 'missing')
        .toBe('missing');
    });

    it('shows an update at once, with the same source, and after a restart', async () => {
      const { store, pool, reopen } = await start();
      const changes = { ...RESULTS, ...rotated(pool) };
      const updated = await store.updatePool('worker', () => changes);
      expect(updated).toMatchObject(changes);
      expect(store.catalog.pool('worker')).toEqual(updated);
      expect(store.catalog.pool('worker')?.source).toBe(pool.source);
      expect(pool.render).toBeUndefined();
      expect((await reopen()).catalog.pool('worker')).toEqual(updated);
    });

    it('clears a field that is set to undefined, and keeps those not named', async () => {
      const { store, reopen } = await start();
      await store.updatePool('worker', () => RESULTS);
      await store.updatePool('worker', () => ({ failure: undefined }));
      const pool = (await reopen()).catalog.pool('worker');
      expect(pool?.failure).toBeUndefined();
      expect(pool?.render).toEqual(RESULTS.render);
    });

    it('writes nothing for a change that declines or throws', async () => {
      const { store, pool } = await start();
      const error = new Error('no');
      expect(await store.updatePool('worker', () => undefined)).toEqual(pool);
      const throwing = store.updatePool('worker', () => {
        throw error;
      });
      await expect(throwing).rejects.toBe(error);
      expect(store.catalog.pool('worker')).toEqual(pool);
    });

    it('refuses to update a pool that does not exist', async () => {
      const { store } = await start();
      const update = store.updatePool('nobody', () => RESULTS);
      await expect(update).rejects.toMatchObject({ code: 'NotFound' });
    });

    it('loses none of several racing rotations', async () => {
      const { store, reopen } = await start();
      const secrets = Array.from({ length: 8 }, mintSecret);
      await Promise.all(
        secrets.map((secret) => store.updatePool('worker', (pool) => rotated(pool, secret))),
      );
      const { catalog } = await reopen();
      for (const secret of secrets) expect(catalog.claims(digestOf(secret))).toHaveLength(1);
    });

    it('deletes a pool only if the condition holds', async () => {
      const { store, pool } = await start();
      expect(await store.deletePool('worker', () => false)).toBe(false);
      expect(await store.deletePool('nobody', () => true)).toBe(false);
      expect(store.catalog.pool('worker')).toEqual(pool);
    });

    it('revives no token of a deleted pool when another takes its name', async () => {
      const { harness, store, pool, reopen } = await start();
      const token = nodeTokenFor(pool);
      await store.createNodeToken(token);
      expect(await store.deletePool('worker', ({ uid }) => uid === pool.uid)).toBe(true);
      expect(store.catalog.claims(currentDigest(pool))).toEqual([]);
      expect(store.catalog.nodeTokens()).toEqual([]);

      await harness.putPool('worker', configWith('first'));
      await expect.poll(() => store.catalog.pool('worker')).toBeDefined();
      const { catalog } = await reopen();
      expect(catalog.pool('worker')?.uid).not.toBe(pool.uid);
      expect(catalog.claims(currentDigest(pool))).toEqual([]);
      expect(catalog.claims(token.digest)).toEqual([]);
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
      await store.createNodeToken(token);
      expect(store.catalog.claims(token.digest)).toMatchObject([{ kind: 'node', token }]);
      expect((await reopen()).catalog.nodeTokens()).toEqual([token]);
    });

    it('lets exactly one of 20 racing requests spend a single use', async () => {
      const { store, pool, reopen } = await start();
      const token = nodeTokenFor(pool, { maxUses: 1 });
      await store.createNodeToken(token);
      const spendOne = () => store.updateNodeToken(token.digest, (now) => spend(now, Date.now()));
      const results = await Promise.all(Array.from({ length: 20 }, spendOne));
      expect(results.filter(Boolean)).toMatchObject([{ uses: 1, ended: { as: 'spent' } }]);
      expect((await reopen()).catalog.nodeToken(token.digest)?.ended?.as).toBe('spent');
    });

    it('deletes a token for good, and may be asked twice', async () => {
      const { store, pool, reopen } = await start();
      const token = nodeTokenFor(pool);
      await store.createNodeToken(token);
      await store.deleteNodeToken(token.digest);
      await store.deleteNodeToken(token.digest);
      expect(await store.updateNodeToken(token.digest, () => token)).toBeUndefined();
      expect(store.catalog.nodeTokens()).toEqual([]);
      expect((await reopen()).catalog.nodeTokens()).toEqual([]);
    });
  });

  describe('payloads', () => {
    it.each([20, 5_000_000])('keeps %i incompressible bytes across a restart', async (size) => {
      const { store, reopen } = await start();
      const bytes = randomBytes(size);
      const digest = digestOf(bytes);
      await Promise.all([store.putPayload(digest, bytes), store.putPayload(digest, bytes)]);
      const again = await reopen();
      expect(await again.listPayloads()).toEqual([digest]);
      expect((await again.readPayload(digest)).equals(bytes)).toBe(true);
    });

    it('reports a deleted payload as lost, and may be asked to delete it twice', async () => {
      const { store } = await start();
      const digest = digestOf('{}');
      await store.putPayload(digest, Buffer.from('{}'));
      await store.deletePayload(digest);
      await store.deletePayload(digest);
      expect(await store.listPayloads()).toEqual([]);
      await expect(store.readPayload(digest)).rejects.toMatchObject({ code: 'PayloadLost' });
    });

    it('reports a copy that does not match its digest as lost, until it is put again', async () => {
      const { store } = await start();
      const digest = digestOf('right');
      await store.putPayload(digest, Buffer.from('wrong'));
      await expect(store.readPayload(digest)).rejects.toMatchObject({ code: 'PayloadLost' });
      await store.putPayload(digest, Buffer.from('right'));
      expect(String(await store.readPayload(digest))).toBe('right');
    });
  });

  describe("the server's own secrets", () => {
    it('mints one admin token', async () => {
      const { store, reopen } = await start();
      const [first, second] = await Promise.all([store.adminToken(), store.adminToken()]);
      expect(first).toMatch(/^\S{32,}$/);
      expect(second).toBe(first);
      expect(await (await reopen()).adminToken()).toBe(first);
    });

    it('makes one CA and never replaces it', async () => {
      const { store, reopen } = await start();
      const [first, second] = await Promise.all([1, 2].map(() => store.authority(createAuthority)));
      expect(first?.cert).toContain('BEGIN CERTIFICATE');
      expect(second).toEqual(first);
      expect(await (await reopen()).authority(createAuthority)).toEqual(first);
    });
  });

  describe('terms', () => {
    it('gives a lone process one term, which ends with its signal', async () => {
      const { store } = await start();
      const stop = new AbortController();
      const seen: boolean[] = [];
      for await (const term of store.terms(stop.signal)) {
        seen.push(term.aborted);
        stop.abort();
        seen.push(term.aborted);
      }
      expect(seen).toEqual([false, true]);
    });
  });
}
