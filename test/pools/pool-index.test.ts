import { expect, it } from 'vitest';
import { digestOf } from '../../src/base/digest.ts';
import { PoolIndex } from '../../src/pools/pool-index.ts';
import type { Pool } from '../../src/pools/pool.ts';
import type { NodeToken, PreviousToken } from '../../src/pools/token-records.ts';

function pool(name: string, secret: string, previous: PreviousToken[] = []): Pool {
  const source = { kind: 'merge' as const, files: [] };
  return { name, uid: name, source, keyring: { current: { secret }, previous } };
}

function nodeToken(secret: string, rest: Partial<NodeToken> = {}): NodeToken {
  return { digest: digestOf(secret), pool: 'a', poolUid: 'a', issuedAt: 0, uses: 0, ...rest };
}

function indexOf(...pools: Pool[]) {
  const index = new PoolIndex();
  for (const one of pools) index.putPool(one);
  const stop = new AbortController();
  const changes: [string, Pool | undefined][] = [];
  index.subscribe((name, before) => changes.push([name, before]), stop.signal);
  const owners = (secret: string) =>
    index.bindings(digestOf(secret)).map(({ pool, kind }) => `${pool.name} ${kind}`);
  return { index, changes, owners, stop };
}

it('follows a token from current to previous to forgotten', () => {
  const { index, owners } = indexOf(pool('a', 'one'));
  expect(owners('one')).toEqual(['a current']);
  index.putPool(pool('a', 'two', [{ digest: digestOf('one') }]));
  expect([owners('one'), owners('two')]).toEqual([['a previous'], ['a current']]);
  index.putPool(pool('a', 'two'));
  expect(owners('one')).toEqual([]);
  index.removePool('a');
  expect([owners('two'), index.pools()]).toEqual([[], []]);
});

it.each([
  ['expired', 'a current'],
  ['revoked', 'a previous'],
] as const)('binds a token that was %s and then written back as %s', (ended, owner) => {
  const { owners } = indexOf(pool('a', 'one', [{ digest: digestOf('one'), ended }]));
  expect(owners('one')).toEqual([owner]);
});

it('announces both pools when they start or stop sharing a token', () => {
  const [a, b] = [pool('a', 'same'), pool('b', 'same')];
  const { index, changes, owners } = indexOf(a, pool('other', 'own'));
  index.putPool(b);
  expect(owners('same')).toEqual(['a current', 'b current']);
  index.removePool('b');
  expect(owners('same')).toEqual(['a current']);
  expect(changes).toEqual([
    ['b', undefined],
    ['a', a],
    ['b', b],
    ['a', a],
  ]);
});

it('binds a node token only to the pool that it was made for', () => {
  const { index, owners } = indexOf();
  index.putNodeToken(nodeToken('node'));
  expect(owners('node')).toEqual([]);
  index.putPool(pool('a', 'one'));
  expect(owners('node')).toEqual(['a node']);
  index.putPool({ ...pool('a', 'one'), uid: 'recreated' });
  expect(owners('node')).toEqual([]);
  expect(index.nodeTokens('a')).toHaveLength(1);
});

it("lists a pool's tokens: current, previous, then node tokens from the newest", () => {
  const a = pool('a', 'two', [{ digest: digestOf('one') }]);
  const { index } = indexOf(a);
  index.putNodeToken(nodeToken('older', { issuedAt: 1 }));
  index.putNodeToken(nodeToken('newer', { issuedAt: 2 }));
  index.putNodeToken(nodeToken('orphan', { poolUid: 'earlier' }));
  const digests = index.bindingsOf(a).map(({ digest }) => digest);
  expect(digests).toEqual(['two', 'one', 'newer', 'older'].map(digestOf));
});

it('announces real changes only, and none after the subscription ends', () => {
  const a = pool('a', 'one');
  const { index, changes, stop } = indexOf(a);
  index.removePool('unknown');
  index.removeNodeToken('unknown');
  index.putNodeToken(nodeToken('node'));
  index.removeNodeToken(digestOf('node'));
  stop.abort();
  index.removePool('a');
  expect(changes).toEqual([
    ['a', a],
    ['a', a],
  ]);
  expect([index.nodeTokens(), index.nodeTokens('a')]).toEqual([[], []]);
});
