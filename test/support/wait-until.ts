import { setTimeout as sleep } from 'node:timers/promises';

const TIMEOUT_MS = 120_000;
const INTERVAL_MS = 50;

/** Polls, for set-up code that must also run outside vitest. An error in `check` ends the wait. */
export async function waitUntil(what: string, check: () => Promise<boolean>): Promise<void> {
  const deadline = performance.now() + TIMEOUT_MS;
  while (!(await check())) {
    if (performance.now() > deadline) throw new Error(`waited ${TIMEOUT_MS / 1000} s for ${what}`);
    await sleep(INTERVAL_MS);
  }
}
