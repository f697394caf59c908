import { expect, it } from 'vitest';
import { UseCounter } from '../../src/tokens/use-counter.ts';

/** A store of one single-use token, which can be read but not written while it is `full`. */
function setUp() {
  const store = {
    token: { digest: 'a', issuedAt: 0, uses: 0, maxUses: 1 },
    full: false,
    writes: 0,
    async update(_digest, change) {
      const changed = change(store.token);
      if (!changed) return undefined;
      if (store.full) throw new Error('no space');
      store.writes++;
      return (store.token = changed);
    },
  };
  return { store, uses: new UseCounter(store) };
}

it('closes the claims of many retries together, once the store takes writes again', async () => {
  const { store, uses } = setUp();
  store.full = true;
  for (let retry = 0; retry < 100; retry++) {
    const claim = uses.claim('a');
    await expect(claim.granted).rejects.toThrow('no space');
    claim.close('unsent');
  }
  store.full = false;
  await uses.settled();
  expect(store.writes).toBe(1);
  expect(await uses.claim('a').granted).toBe(true);
});

it('is not settled while a request has yet to close its claim', async () => {
  const { store, uses } = setUp();
  const claim = uses.claim('a');
  const usesWhenSettled = uses.settled().then(() => store.token.uses);
  setImmediate(() => claim.close('unsent'));
  expect(await usesWhenSettled).toBe(0);
});
