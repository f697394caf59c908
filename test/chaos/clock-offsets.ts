import { DAY_MS, HOUR_MS } from '../support/clock.ts';

/** The two amounts by which the run makes a replica's clock wrong. */
export const AHEAD_MS = 30 * DAY_MS;
export const BEHIND_MS = -HOUR_MS;

/** Returns the true time of a log line, which may have been written while a clock was wrong. */
export function trueTime(logged: number): number {
  const offset = [AHEAD_MS, 0, BEHIND_MS].find((ms) => logged - ms >= performance.timeOrigin);
  return logged - (offset ?? 0);
}
