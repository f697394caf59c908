import { availableParallelism } from 'node:os';
import { fileURLToPath } from 'node:url';
import { defineConfig } from 'vitest/config';

const root = fileURLToPath(new URL('..', import.meta.url));

/** Each of these keeps a kubelet busy for minutes, and would starve other suites. */
const WITH_PODS = ['test/e2e/pod/*.test.ts', 'test/chart/install.test.ts'];

// Limits only end a hang. No test may pass or fail by how fast the machine is.
export const limits = {
  testTimeout: 120_000,
  hookTimeout: 180_000,
  expect: { poll: { timeout: 30_000, interval: 100 } },
};

export default defineConfig({
  root,
  test: {
    globalSetup: ['test/support/global-setup.ts'],
    projects: [
      {
        root,
        test: {
          ...limits,
          name: 'main',
          include: ['test/**/*.test.ts'],
          exclude: WITH_PODS,
          // Most tests wait for a server more than they compute.
          maxWorkers: Math.min(availableParallelism() + 2, 8),
          sequence: { groupOrder: 1 },
        },
      },
      {
        root,
        test: {
          ...limits,
          name: 'pods',
          include: WITH_PODS,
          maxWorkers: 2,
          sequence: { groupOrder: 2 },
        },
      },
    ],
  },
});
