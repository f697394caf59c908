import { expect, it } from 'vitest';
import { RequestLimiter, SLOT_BYTES } from '../../src/net/request-limiter.ts';

const HOUR_MS = 3_600_000;

function room(count: number) {
  const clock = { now: 0 };
  const seats = new RequestLimiter(count, () => clock.now);
  const cut: string[] = [];
  const offer = (address: string) => seats.offer(address, () => cut.push(address));
  return { clock, cut, offer };
}

it('turns a newcomer away when full, until someone leaves', () => {
  const { offer, cut } = room(2);
  const [a, b, c] = ['a', 'b', 'c'].map(offer);
  expect([a.take(0), a.take(0), b.take(0), c.take(0)]).toEqual([true, true, true, false]);
  a.leave();
  a.leave();
  expect([c.take(0), offer('d').take(0)]).toEqual([true, false]);
  expect(cut).toEqual([]);
});

it('keeps seats from an address that has many, for one that has none', () => {
  const { offer } = room(16);
  const taken = Array.from({ length: 16 }, () => offer('greedy').take(0));
  expect(taken.filter(Boolean)).toHaveLength(14);
  expect(offer('other').take(0)).toBe(true);
});

it('counts a body of its own by its size, and lets even a huge one in alone', () => {
  const { offer } = room(4);
  const [huge, small] = ['a', 'b'].map(offer);
  expect([huge.take(100 * SLOT_BYTES), small.take(0)]).toEqual([true, false]);
  huge.leave();
  expect([small.take(0), offer('c').take(3 * SLOT_BYTES)]).toEqual([true, false]);
});

it('gives no seat to a request that has already ended', () => {
  const { offer } = room(1);
  const gone = offer('a');
  gone.leave();
  gone.take(0);
  expect(offer('b').take(0)).toBe(true);
});

it('cuts a stalled download only when its seat is needed, and never one that moves', () => {
  const { offer, clock, cut } = room(3);
  const [slow, stalled] = ['slow', 'stalled'].map(offer);
  slow.take(0);
  stalled.take(0);
  clock.now += HOUR_MS;
  slow.progress();
  expect([offer('third').take(0), cut]).toEqual([true, []]);
  expect([offer('fourth').take(0), cut]).toEqual([true, ['stalled']]);
  expect([offer('fifth').take(0), cut]).toEqual([false, ['stalled']]);
});
