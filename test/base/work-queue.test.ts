import fc from 'fast-check';
import { afterEach, beforeEach, expect, it, vi } from 'vitest';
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
    async (steps, cap) => {
      const stop = new AbortController();
      const queue = new WorkQueue(stop.signal);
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
