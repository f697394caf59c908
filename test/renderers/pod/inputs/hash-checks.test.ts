import { expect, it, onTestFinished, vi } from 'vitest';
import { HashChecker } from '../../../../src/renderers/pod/inputs/hash-checks.ts';
import { captureLog } from '../../../support/log.ts';

it('ends the grace period of a hash on time when the clock is behind', () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const replan = vi.fn();
  const checker = new HashChecker({ changedAt: () => 0 }, replan, captureLog().log);
  const source = { hashes: { pullSecret: 'before' }, createdAt: Date.now() + 3_600_000 };
  const check = () => checker.check(source, { hashes: { pullSecret: 'after' } });
  expect(check).toThrow(/does not match/);
  vi.advanceTimersByTime(61_000);
  expect(replan).toHaveBeenCalledOnce();
  expect(check()).toEqual([expect.stringContaining('the live object was used')]);
});
