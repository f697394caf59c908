import { checkInFrom, checkInSchema } from '../../pools/check-in.ts';
import type { CheckInSetting } from '../../pools/source.ts';
import type { Secret } from './secret.ts';

const CHECK_IN = 'pilotlight.dev/check-in';
const CHECK_IN_WITHIN = 'pilotlight.dev/check-in-within';

export function haveSameCheckIn(a: Secret, b: Secret): boolean {
  return [CHECK_IN, CHECK_IN_WITHIN].every(
    (name) => a.metadata.annotations?.[name] === b.metadata.annotations?.[name],
  );
}

/** Reads the annotations that stand for `checkIn` and `checkInWithin` in `pool.yaml`. */
export function checkInOfSecret({ metadata }: Secret): {
  checkIn?: CheckInSetting;
  problem?: string;
} {
  const { [CHECK_IN]: wanted = 'false', [CHECK_IN_WITHIN]: within } = metadata.annotations ?? {};
  if (wanted !== 'true' && wanted !== 'false') {
    return { problem: `the annotation ${CHECK_IN} must be "true" or "false"` };
  }
  const { data, error } = checkInSchema.shape.checkInWithin.optional().safeParse(within);
  return {
    ...checkInFrom({ checkIn: wanted === 'true', checkInWithin: data }),
    ...(error && {
      problem: `the annotation ${CHECK_IN_WITHIN} ${error.issues[0]?.message ?? ''}`,
    }),
  };
}
