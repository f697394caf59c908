import { afterAll } from 'vitest';

/** Registers a clean-up step, as `onTestFinished` does. */
export type WhenDone = (step: () => void | Promise<void>) => void;

/**
 * Defers clean-up to the suite's end, for shared fixtures and for concurrent tests, which
 * `onTestFinished` cannot tell apart.
 */
export function untilSuiteEnds(): WhenDone {
  const steps: Parameters<WhenDone>[0][] = [];
  afterAll(async () => {
    for (const step of steps.reverse()) await step();
  });
  return (step) => void steps.push(step);
}
