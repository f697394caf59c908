// `pool.yaml` and the spec of an IgnitionPool share these kinds of value.
import * as z from 'zod';
import { DURATION_HINT, parseDuration } from '../base/duration.ts';

const ROLES_HINT = 'must be a list of role names, such as [worker]';

export const rolesSchema = z
  .array(z.string(ROLES_HINT).min(1, ROLES_HINT), ROLES_HINT)
  .min(1, ROLES_HINT);

/** Reads a text such as `5h30m` as milliseconds. */
export const durationSchema = z
  .string(`must be ${DURATION_HINT}`)
  .transform(parseDuration)
  .pipe(z.number(`must be ${DURATION_HINT}`));
