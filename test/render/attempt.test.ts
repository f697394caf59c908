import { expect, it, onTestFinished, vi } from 'vitest';
import { RenderAttempt } from '../../src/render/attempt.ts';

it('gives a stage its true duration when the clock is set meanwhile', async () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  async function* render() {
    yield { name: 'fetch' };
    vi.setSystemTime(Date.now() - 3_600_000);
    await vi.advanceTimersByTimeAsync(250);
    throw new Error('refused');
  }
  const attempt = new RenderAttempt({ key: 'key', cost: 'remote', render }, { timeoutMs: 1000 });
  await attempt.run();
  expect(attempt.stages.map(({ startedAt, endedAt }) => endedAt - startedAt)).toEqual([250]);
});
