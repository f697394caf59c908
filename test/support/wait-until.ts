import { setTimeout as sleep } from 'node:timers/promises';
import type { Child } from './child.ts';

const TIMEOUT_MS = 120_000;
const MIN_INTERVAL_MS = 50;
const MAX_INTERVAL_MS = 500;

/**
 * Polls `check`, and works outside vitest too. The wait fails if `check` throws, or if one of the
 * `programs` exits, in which case the error includes that program's output.
 */
export async function waitUntil(
  what: string,
  check: () => Promise<boolean>,
  programs: Record<string, Child> = {},
): Promise<void> {
  const began = performance.now();
  const named = Object.entries(programs);
  while (!(await check())) {
    for (const [name, { running, lastLines }] of named) {
      if (!running) throw new Error(`${name} exited during the wait for ${what}:\n${lastLines}`);
    }
    const waitedMs = performance.now() - began;
    if (waitedMs > TIMEOUT_MS) {
      const output = named.map(([name, { lastLines }]) => `\n${name}:\n${lastLines}`).join('');
      throw new Error(`waited ${TIMEOUT_MS / 1000} s for ${what}${output}`);
    }
    // Most checks cost a TLS handshake, so a long wait checks less often.
    await sleep(Math.min(MIN_INTERVAL_MS + waitedMs / 10, MAX_INTERVAL_MS));
  }
}
