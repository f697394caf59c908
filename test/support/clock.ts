import { renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { WhenDone } from './lifetime.ts';
import { scratchDir } from './scratch.ts';

export const HOUR_MS = 3_600_000;
export const DAY_MS = 24 * HOUR_MS;

/** A clock for the processes that are given `env`. Each starts with it off by `startOffsetMs`. */
export function settableClock(startOffsetMs = 0, whenDone?: WhenDone) {
  const file = join(scratchDir(whenDone), 'offset');
  writeFileSync(file, 'unset');
  return {
    env: {
      NODE_OPTIONS: `--import=${new URL('wrong-clock.js', import.meta.url)}`,
      CLOCK_OFFSET: `${startOffsetMs}`,
      CLOCK_FILE: file,
    },
    /** Within 100 ms, the running processes are off by `offsetMs`. */
    set(offsetMs: number) {
      writeFileSync(`${file}.new`, `${offsetMs}`);
      renameSync(`${file}.new`, file);
    },
  };
}
