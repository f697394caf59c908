import { afterEach, beforeEach, expect, it, vi } from 'vitest';
import { RenderJob } from '../../src/render/job.ts';
import type { Plan } from '../../src/render/renderer.ts';

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

function failedJob(cost: Plan['cost'], times: number, permanent = false) {
  const job = new RenderJob({ key: 'key', cost } as Plan, 'pod');
  const failure = { key: 'key', code: 'StepFailed', stage: 'step', message: 'no' } as const;
  for (let count = 0; count < times; count++)
    job.finish({ kind: 'failed', failure, permanent, fingerprint: 'no' });
  return job;
}

function expectDelay(job: RenderJob, seconds: number) {
  const delay = job.dueInMs() / 1000;
  expect(delay).toBeLessThanOrEqual(seconds);
  expect(delay).toBeGreaterThan(seconds * 0.74);
}

it.each([
  ['remote', 1, 1],
  ['remote', 2, 2],
  ['remote', 5, 16],
  ['remote', 6, 30],
  ['remote', 5000, 30],
  ['costly', 7, 64],
  ['costly', 20, 300],
] as const)('retries a %s render that failed %i times within %i s', (cost, times, seconds) => {
  expectDelay(failedJob(cost, times), seconds);
});

it('retries a costly render sooner once a node waits for it', () => {
  const job = failedJob('costly', 20);
  job.noteWaitingNode();
  expectDelay(job, 30);
});

it('waits ten minutes after a failure that only a new input can cure', () => {
  const job = failedJob('local', 1, true);
  job.noteWaitingNode();
  expectDelay(job, 600);
});

it('spreads out the retries of jobs that failed together', () => {
  const times = Array.from({ length: 20 }, () => failedJob('remote', 6).dueInMs());
  expect(new Set(times).size).toBeGreaterThan(1);
});

it('keeps its retry time when the clock is set back', () => {
  const job = failedJob('remote', 2);
  vi.setSystemTime(Date.now() - 3_600_000);
  expectDelay(job, 2);
});
