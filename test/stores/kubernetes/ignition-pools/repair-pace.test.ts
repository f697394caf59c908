import { pino } from 'pino';
import { expect, it } from 'vitest';
import { RepairPace } from '../../../../src/stores/kubernetes/ignition-pools/repair-pace.ts';

it('waits up to a minute for a pool that keeps needing writes, until that pool changes', () => {
  const pace = new RepairPace(pino({ level: 'silent' }));
  const delays = Array.from({ length: 20 }, () => {
    pace.noteWrite('web');
    return pace.delayMs('web');
  });
  expect(delays.slice(0, 4)).toEqual([500, 500, 500, 500]);
  expect(delays.at(-1)).toBeGreaterThanOrEqual(45_000);
  expect(Math.max(...delays)).toBeLessThanOrEqual(60_000);
  expect(pace.delayMs('other')).toBe(500);
  pace.reset('web');
  expect(pace.delayMs('web')).toBe(500);
});
