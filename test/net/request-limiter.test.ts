import { expect, it } from 'vitest';
import { RequestLimiter, SLOT_BYTES } from '../../src/net/request-limiter.ts';

const HOUR_MS = 3_600_000;

function newLimiter(count: number) {
  const clock = { now: 0 };
  const limiter = new RequestLimiter(count, () => clock.now);
  const aborted: string[] = [];
  const permit = (address: string) => limiter.createPermit(address, () => aborted.push(address));
  return { clock, aborted, permit };
}

it('rejects a request when full, until a permit is released', () => {
  const { permit, aborted } = newLimiter(2);
  const [a, b, c] = ['a', 'b', 'c'].map(permit);
  expect([a.reserve(0), a.reserve(0), b.reserve(0), c.reserve(0)]).toEqual([
    true,
    true,
    true,
    false,
  ]);
  a.release();
  a.release();
  expect([c.reserve(0), permit('d').reserve(0)]).toEqual([true, false]);
  expect(aborted).toEqual([]);
});

it('keeps slots from an address that has many, for one that has none', () => {
  const { permit } = newLimiter(16);
  const taken = Array.from({ length: 16 }, () => permit('greedy').reserve(0));
  expect(taken.filter(Boolean)).toHaveLength(14);
  expect(permit('other').reserve(0)).toBe(true);
});

it('counts a body of its own by its size, and lets even a huge one in alone', () => {
  const { permit } = newLimiter(4);
  const [huge, small] = ['a', 'b'].map(permit);
  expect([huge.reserve(100 * SLOT_BYTES), small.reserve(0)]).toEqual([true, false]);
  huge.release();
  expect([small.reserve(0), permit('c').reserve(3 * SLOT_BYTES)]).toEqual([true, false]);
});

it('gives no slot to a request that has already ended', () => {
  const { permit } = newLimiter(1);
  const gone = permit('a');
  gone.release();
  gone.reserve(0);
  expect(permit('b').reserve(0)).toBe(true);
});

it('aborts a stalled download only when its slot is needed, and never one that moves', () => {
  const { permit, clock, aborted } = newLimiter(3);
  const [slow, stalled] = ['slow', 'stalled'].map(permit);
  slow.reserve(0);
  stalled.reserve(0);
  clock.now += HOUR_MS;
  slow.progress();
  expect([permit('third').reserve(0), aborted]).toEqual([true, []]);
  expect([permit('fourth').reserve(0), aborted]).toEqual([true, ['stalled']]);
  expect([permit('fifth').reserve(0), aborted]).toEqual([false, ['stalled']]);
});
