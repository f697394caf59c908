import { setTimeout as sleep } from 'node:timers/promises';
import type { Child } from './child.ts';

const TIMEOUT_MS = 120_000;
const INTERVAL_MS = 50;

/**
 * Polls `check`, and works outside vitest too. The wait fails if `check` throws, or if one of the
 * `programs` exits, in which case the error includes that program's output.
 */
export async function waitUntil(
  what: string,
  check: () => Promise<boolean>,
  programs: Record<string, Child> = {},
): Promise<void> {
  const deadline = performance.now() + TIMEOUT_MS;
  const named = Object.entries(programs);
  while (!(await check())) {
    for (const [name, { running, lastLines }] of named) {
      if (!running) throw new Error(`${name} exited during the wait for ${what}:\n${lastLines}`);
    }
    if (performance.now() > deadline) {
      const output = named.map(([name, { lastLines }]) => `\n${name}:\n${lastLines}`).join('');
      throw new Error(`waited ${TIMEOUT_MS / 1000} s for ${what}${output}`);
    }
    await sleep(INTERVAL_MS);
  }
}
