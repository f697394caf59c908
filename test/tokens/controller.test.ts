import { expect, it, onTestFinished, vi } from 'vitest';
import { digestOf } from '../../src/base/digest.ts';
import type { NodeToken } from '../../src/pools/token-records.ts';
import { DEFAULT_GRACE_MS } from '../../src/tokens/keyring.ts';
import { KEEP_ENDED_MS } from '../../src/tokens/token.ts';
import { DAY_MS, HOUR_MS } from '../support/clock.ts';
import { saying } from '../support/configs.ts';
import { newRenderFixture } from '../support/render-fixture.ts';

const ancient = { keyring: { current: { secret: 'ancient', issuedAt: 0 }, previous: [] } };

/** Pool `a`, on a store whose clock is `storeTime`. */
async function withStoreClock(storeTime: () => number | undefined = Date.now) {
  const fixture = await newRenderFixture({ 'a/x.ign': saying('a') });
  Object.assign(fixture.store, { now: storeTime });
  return fixture;
}

function setClock(byMs: number) {
  const { now } = Date;
  const spy = vi.spyOn(Date, 'now').mockImplementation(() => now() + byMs);
  onTestFinished(() => spy.mockRestore());
}

it('rotates on time when told to, and leaves the old token the usual grace', async () => {
  const fixture = await withStoreClock();
  await fixture.store.pools.update('a', () => ancient);
  fixture.lead({ rotateEveryMs: 3_600_000 });
  await expect.poll(() => fixture.rotations.count).toBe(1);

  const { current, previous } = fixture.pool('a').keyring;
  const expiresAt = (current?.issuedAt ?? NaN) + DEFAULT_GRACE_MS;
  expect(previous).toMatchObject([{ digest: digestOf('ancient'), expiresAt }]);
});

it('never rotates by default a token whose user data nobody would rewrite', async () => {
  const fixture = await withStoreClock();
  await fixture.store.pools.update('a', () => ancient);
  const { stop } = fixture.lead();
  await fixture.until('a');
  await stop();
  expect(fixture.pool('a').keyring).toEqual(ancient.keyring);
});

it('stores that a grace period has ended', async () => {
  const fixture = await withStoreClock();
  fixture.lead();
  await fixture.tokens.rotate('a', 200);
  await expect.poll(() => fixture.pool('a').keyring.previous[0].ended).toBe('expired');
});

it('deletes node tokens a day after they ended, and no others', async () => {
  const fixture = await withStoreClock();
  const longAgo = Date.now() - KEEP_ENDED_MS;
  const tokens: Record<string, Partial<NodeToken>> = {
    live: {},
    'just expired': { expiresAt: Date.now() },
    'of a pool that may yet be restored': { pool: 'gone' },
    'long expired': { expiresAt: longAgo },
    'long spent': { ended: { as: 'spent', at: longAgo } },
  };
  for (const [hostname, rest] of Object.entries(tokens)) {
    const common = { pool: 'a', poolUid: fixture.pool('a').uid, issuedAt: 0, uses: 0 };
    await fixture.store.nodeTokens.create({
      digest: digestOf(hostname),
      hostname,
      ...common,
      ...rest,
    });
  }
  fixture.lead();
  await expect
    .poll(() => fixture.store.index.nodeTokens().map(({ hostname }) => hostname))
    .toEqual(Object.keys(tokens).slice(0, 3));
});

it.each([
  ['no clock', () => undefined],
  ['a right clock', Date.now],
])('changes no token if the clock is 30 days ahead, and the store has %s', async (_, storeTime) => {
  const fixture = await withStoreClock(storeTime);
  const { store, tokens } = fixture;
  await tokens.rotate('a', HOUR_MS);
  await tokens.createNodeToken(fixture.pool('a'), { ttlMs: 7 * DAY_MS });
  const stored = () => [fixture.pool('a').keyring, store.index.nodeTokens()];
  const before = stored();

  setClock(30 * DAY_MS);
  const { stop } = fixture.lead({ rotateEveryMs: DAY_MS });
  await fixture.until('a');
  await stop();
  expect(stored()).toEqual(before);
});

it('ends no earlier token in a rotation by hand while the clock is ahead', async () => {
  const { tokens, pool } = await withStoreClock();
  await tokens.rotate('a', HOUR_MS);
  const [replaced] = pool('a').keyring.previous;
  setClock(30 * DAY_MS);
  await tokens.rotate('a', HOUR_MS);
  expect(pool('a').keyring.previous[1]).toEqual(replaced);
});

it('rotates on time while the clock is behind, and leaves the old token its true grace', async () => {
  const fixture = await withStoreClock(() => undefined);
  const { secret, issuedAt } = fixture.pool('a').keyring.current;
  setClock(-30 * DAY_MS);
  fixture.lead({ rotateEveryMs: 200 });
  await expect.poll(() => fixture.rotations.count).toBeGreaterThan(0);
  const old = fixture.pool('a').keyring.previous.find(({ digest }) => digest === digestOf(secret));
  expect(old.expiresAt).toBeGreaterThan(issuedAt + DEFAULT_GRACE_MS);
});
