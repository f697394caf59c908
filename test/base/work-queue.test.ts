import fc from 'fast-check';
import { afterEach, beforeEach, describe, expect, it, vi } from 'vitest';
import { WorkQueue } from '../../src/base/work-queue.ts';

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

function consumed() {
  const stop = new AbortController();
  const queue = new WorkQueue(stop.signal);
  const seen: string[] = [];
  const done = queue.consume(1, async (key) => void seen.push(key));
  return { queue, seen, stop: () => (stop.abort(), done) };
}

it('keeps to the cap, never runs a key twice at once, and loses no addition', async () => {
  const step = fc.record({ key: fc.constantFrom('a', 'b', 'c', 'd'), waitMs: fc.nat(12) });
  const property = fc.asyncProperty(
    fc.array(step),
    fc.integer({ min: 1, max: 3 }),
    fc.constantFrom(undefined, (key: string) => (key === 'a' ? 'one' : 'other')),
    async (steps, cap, groupOf) => {
      const stop = new AbortController();
      const queue = new WorkQueue(stop.signal, groupOf);
      const [busy, owed, faults] = [new Set<string>(), new Set<string>(), [] as string[]];
      const done = queue.consume(cap, async (key) => {
        if (busy.has(key) || busy.size >= cap || !owed.delete(key)) faults.push(key);
        busy.add(key);
        await new Promise((resolve) => setTimeout(resolve, 10));
        busy.delete(key);
      });
      for (const { key, waitMs } of steps) {
        owed.add(key);
        queue.add(key);
        await vi.advanceTimersByTimeAsync(waitMs);
      }
      await vi.runAllTimersAsync();
      stop.abort();
      await done;
      expect({ faults, owed: [...owed] }).toEqual({ faults: [], owed: [] });
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 100 });
});

it('hands out a key at the earliest of its times, and once', async () => {
  const { queue, seen } = consumed();
  for (const delay of [5000, 1000, 3000, Infinity]) queue.addAfter('a', delay);
  await vi.advanceTimersByTimeAsync(999);
  expect(seen).toEqual([]);
  await vi.advanceTimersByTimeAsync(1);
  expect(seen).toEqual(['a']);
  await vi.runAllTimersAsync();
  expect(seen).toEqual(['a']);
});

it('waits for longer than a timer can span', async () => {
  const { queue, seen } = consumed();
  queue.addAfter('a', 365 * 86_400_000);
  await vi.advanceTimersByTimeAsync(365 * 86_400_000 - 1);
  expect(seen).toEqual([]);
  await vi.advanceTimersByTimeAsync(1);
  expect(seen).toEqual(['a']);
});

it.each([-3_600_000, 3_600_000])('keeps a delay when the clock is set by %i ms', async (byMs) => {
  const { queue, seen } = consumed();
  queue.addAfter('a', 120_000);
  vi.setSystemTime(Date.now() + byMs);
  await vi.advanceTimersByTimeAsync(119_999);
  expect(seen).toEqual([]);
  await vi.advanceTimersByTimeAsync(1);
  expect(seen).toEqual(['a']);
});

it('leaves no timer behind when it is stopped', async () => {
  const { queue, stop } = consumed();
  queue.addAfter('a', 1000);
  await stop();
  queue.addAfter('b', 1000);
  expect(vi.getTimerCount()).toBe(0);
});

describe('with groups', () => {
  const firstLetter = (key: string) => key.charAt(0);

  /** Starts consumers that stay busy with each key until the test finishes it. */
  function held(keys: string[], consumers: number, groupOf?: (key: string) => string) {
    const queue = new WorkQueue(new AbortController().signal, groupOf);
    const started = new Map<string, () => void>();
    for (const key of keys) queue.add(key);
    void queue.consume(consumers, (key) => new Promise((done) => started.set(key, done)));
    const taken = async () => (await vi.advanceTimersByTimeAsync(0), [...started.keys()]);
    return { queue, taken, finish: (key: string) => started.get(key)?.() };
  }

  it('gives the groups turns, and keeps the order within each', async () => {
    const queue = new WorkQueue(new AbortController().signal, firstLetter);
    const seen: string[] = [];
    for (const key of ['a1', 'a2', 'a3', 'a4', 'b1', 'b2', 'd1', 'c1']) queue.add(key);
    queue.remove('d1');
    expect(queue.depth).toBe(7);
    void queue.consume(1, async (key) => void seen.push(key));
    await vi.advanceTimersByTimeAsync(0);
    expect(seen).toEqual(['a1', 'b1', 'c1', 'a2', 'b2', 'a3', 'a4']);
  });

  it('keeps a consumer free for the other groups', async () => {
    const { queue, taken, finish } = held(['a1', 'a2', 'a3', 'a4'], 3, firstLetter);
    expect(await taken()).toEqual(['a1', 'a2']);
    queue.add('b1');
    expect(await taken()).toEqual(['a1', 'a2', 'b1']);
    finish('b1');
    expect(await taken()).toEqual(['a1', 'a2', 'b1']);
    finish('a1');
    expect(await taken()).toEqual(['a1', 'a2', 'b1', 'a3']);
  });

  it('uses every consumer, in the order of arrival, if keys have no groups', async () => {
    const { taken } = held(['a1', 'a2', 'a3', 'b1'], 3);
    expect(await taken()).toEqual(['a1', 'a2', 'a3']);
  });

  it('asks for the group of a key once, however many keys wait', async () => {
    const groupOf = vi.fn(firstLetter);
    const keys = Array.from({ length: 5000 }, (_, n) => `a${n}`);
    const { taken } = held([...keys, 'b1'], 2, groupOf);
    expect(await taken()).toEqual(['a0', 'b1']);
    expect(groupOf).toHaveBeenCalledTimes(5001);
  });
});
