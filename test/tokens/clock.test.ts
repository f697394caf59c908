import { afterEach, beforeEach, expect, it, vi } from 'vitest';
import { CheckedClock } from '../../src/tokens/clock.ts';
import { DAY_MS, HOUR_MS } from '../support/clock.ts';

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

it('confirms nothing in its first hour, unless the store has a clock', () => {
  const [alone, withStore] = [new CheckedClock(() => undefined), new CheckedClock(Date.now)];
  vi.advanceTimersByTime(HOUR_MS - 1);
  expect([alone.confirmed(), withStore.confirmed()]).toEqual([-Infinity, Date.now()]);
  vi.advanceTimersByTime(1);
  expect(alone.confirmed()).toBe(Date.now());
});

it('believes a jump ahead only after an hour', () => {
  const clock = new CheckedClock(() => undefined);
  vi.advanceTimersByTime(DAY_MS);
  vi.setSystemTime(Date.now() + 30 * DAY_MS);
  expect(clock.confirmed()).toBe(Date.now() - 30 * DAY_MS);
  vi.advanceTimersByTime(HOUR_MS - 1);
  expect(clock.confirmed()).toBe(Date.now() - 30 * DAY_MS);
  vi.advanceTimersByTime(1);
  expect(clock.confirmed()).toBe(Date.now());
});

it("never confirms a time that the store's clock has not reached", () => {
  const clock = new CheckedClock(() => Date.now() - DAY_MS);
  vi.advanceTimersByTime(7 * DAY_MS);
  expect(clock.confirmed()).toBeLessThan(Date.now() - DAY_MS + 5000);
});
