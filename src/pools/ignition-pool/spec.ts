// The schema in charts/pilotlight/crds states the same rules, for the API server.
import * as z from 'zod';
import { toDotPath } from 'zod/v4/core';
import { checkInFrom, checkInSchema } from '../check-in.ts';
import { publishFrom, publishSchema } from '../publish-mode.ts';
import { durationSchema, rolesSchema } from '../setting-schemas.ts';
import type { CheckInSetting, PublishMode } from '../source.ts';

export const API_VERSION = 'pilotlight.dev/v1';
export const KIND = 'IgnitionPool';

const MAX_INCLUDES = 32;
const MIN_ROTATION_MS = 60_000;
const NAME_HINT = "must be the name of an object in the pool's own namespace";
const INCLUDE_HINT = 'must be a list of "configMap: NAME" or "secret: NAME"';

const objectName = z
  .string(NAME_HINT)
  .max(253, NAME_HINT)
  .regex(/^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$/, NAME_HINT);

const includeSchema = z
  .strictObject({ configMap: objectName, secret: objectName }, 'must name a configMap or a secret')
  .partial()
  .refine((one) => Object.keys(one).length === 1, 'must name one configMap or one secret')
  .transform(({ configMap, secret = '' }): IncludeRef => {
    return configMap ? { kind: 'ConfigMap', name: configMap } : { kind: 'Secret', name: secret };
  });

const specSchema = z
  .strictObject(
    {
      include: z
        .array(includeSchema, INCLUDE_HINT)
        .max(MAX_INCLUDES, `must have at most ${MAX_INCLUDES} entries`),
      config: z.string('must be text; write "config: |" and indent the config below it'),
      userDataSecret: objectName,
      rotateEvery: durationSchema.refine(
        (ms) => ms === 0 || ms >= MIN_ROTATION_MS,
        'must be 1m or more, or 0s for never',
      ),
      roles: rolesSchema,
      ...checkInSchema.shape,
      ...publishSchema.shape,
    },
    'must hold "key: value" lines',
  )
  .partial();

/** Names an object in the pool's namespace whose keys are files of the pool. */
export interface IncludeRef {
  kind: 'ConfigMap' | 'Secret';
  name: string;
}

export interface PoolSpec {
  include: IncludeRef[];
  config?: string | undefined;
  userDataSecret?: string | undefined;
  /** 0 is never. If it is absent, `--rotate-every` applies. */
  rotateEveryMs?: number | undefined;
  roles?: string[] | undefined;
  checkIn?: CheckInSetting;
  publish?: PublishMode;
}

export type ParsedSpec =
  | { spec: PoolSpec; problem?: undefined }
  /** `path` leads from `spec` to the field, which `problem` names too. */
  | { spec?: undefined; problem: string; path: PropertyKey[] };

/** Reads the `spec` of an IgnitionPool, and reports the first problem. */
export function parseSpec(value: unknown): ParsedSpec {
  const { data, error } = specSchema.safeParse(value ?? {});
  if (!data) {
    const [issue] = error.issues;
    const path = issue?.path ?? [];
    return issue?.code === 'unrecognized_keys'
      ? refusal([...path, issue.keys[0] ?? ''], 'is not a known field')
      : refusal(path, issue?.message ?? 'is not valid');
  }
  const { include = [], rotateEvery, checkIn, checkInWithin, publish, ...rest } = data;
  if (checkInWithin !== undefined && checkIn === undefined) {
    return refusal(['checkInWithin'], 'needs checkIn');
  }
  if (publish === 'booted' && !checkIn) return refusal(['publish'], 'booted needs checkIn: true');
  const settings = { ...checkInFrom({ checkIn, checkInWithin }), ...publishFrom({ publish }) };
  return { spec: { ...rest, ...settings, include, rotateEveryMs: rotateEvery } };
}

export function isObjectName(name: string): boolean {
  return objectName.safeParse(name).success;
}

function refusal(path: PropertyKey[], cause: string): ParsedSpec {
  return { problem: `${toDotPath(['spec', ...path])}: ${cause}`, path };
}
