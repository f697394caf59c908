import { pino } from 'pino';
import { expect, it } from 'vitest';
import { WriteBackoff } from '../../../../src/stores/kubernetes/ignition-pools/write-backoff.ts';

it('waits up to a minute for a pool that keeps needing writes, until that pool changes', () => {
  const backoff = new WriteBackoff(pino({ level: 'silent' }));
  const delays = Array.from({ length: 20 }, () => {
    backoff.noteWrite('web');
    return backoff.delayMs('web');
  });
  expect(delays.slice(0, 4)).toEqual([500, 500, 500, 500]);
  expect(delays.at(-1)).toBeGreaterThanOrEqual(45_000);
  expect(Math.max(...delays)).toBeLessThanOrEqual(60_000);
  expect(backoff.delayMs('other')).toBe(500);
  backoff.reset('web');
  expect(backoff.delayMs('web')).toBe(500);
});
