import * as z from 'zod';
import type { Pool } from './pool.ts';
import { durationSchema } from './setting-schemas.ts';
import type { CheckInSetting } from './source.ts';

const DEFAULT_WITHIN_MS = 20 * 60_000;
const MAX_WITHIN_MS = 24 * 3_600_000;
const RANGE_HINT = 'must be between 1s and 24h';

/** The keys with which a pool asks its nodes to check in. */
export const checkInSchema = z.object({
  checkIn: z.boolean('must be true or false'),
  checkInWithin: durationSchema.pipe(
    z.number().min(1000, RANGE_HINT).max(MAX_WITHIN_MS, RANGE_HINT),
  ),
});

/** Returns the part of a source that the parsed keys stand for. */
export function checkInFrom({
  checkIn,
  checkInWithin = DEFAULT_WITHIN_MS,
}: Partial<z.output<typeof checkInSchema>>): { checkIn?: CheckInSetting } {
  return checkIn ? { checkIn: { withinMs: checkInWithin } } : {};
}

/** Returns undefined unless the pool asks its nodes to check in. */
export function checkInOf({ source }: Pick<Pool, 'source'>): CheckInSetting | undefined {
  return source.kind === 'missing' ? undefined : source.checkIn;
}
