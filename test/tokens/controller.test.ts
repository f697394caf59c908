import { expect, it } from 'vitest';
import { digestOf } from '../../src/base/digest.ts';
import type { NodeToken } from '../../src/pools/token-records.ts';
import { DEFAULT_GRACE_MS } from '../../src/tokens/keyring.ts';
import { KEEP_ENDED_MS } from '../../src/tokens/token.ts';
import { saying } from '../support/configs.ts';
import { newRenderFixture } from '../support/render-fixture.ts';

const ancient = { keyring: { current: { secret: 'ancient', issuedAt: 0 }, previous: [] } };

it('rotates on time when told to, and leaves the old token the usual grace', async () => {
  const fixture = await newRenderFixture({ 'a/x.ign': saying('a') });
  await fixture.store.pools.update('a', () => ancient);
  fixture.lead({ rotateEveryMs: 3_600_000 });
  await expect.poll(() => fixture.rotations.count).toBe(1);

  const { current, previous } = fixture.pool('a').keyring;
  const expiresAt = (current?.issuedAt ?? NaN) + DEFAULT_GRACE_MS;
  expect(previous).toMatchObject([{ digest: digestOf('ancient'), expiresAt }]);
});

it('never rotates by default a token whose user data nobody would rewrite', async () => {
  const fixture = await newRenderFixture({ 'a/x.ign': saying('a') });
  await fixture.store.pools.update('a', () => ancient);
  const { stop } = fixture.lead();
  await fixture.until('a');
  await stop();
  expect(fixture.pool('a').keyring).toEqual(ancient.keyring);
});

it('stores that a grace period has ended', async () => {
  const fixture = await newRenderFixture({ 'a/x.ign': saying('a') });
  fixture.lead();
  await fixture.tokens.rotate('a', 200);
  await expect.poll(() => fixture.pool('a').keyring.previous[0].ended).toBe('expired');
});

it('deletes node tokens a day after they ended, and no others', async () => {
  const fixture = await newRenderFixture({ 'a/x.ign': saying('a') });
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
