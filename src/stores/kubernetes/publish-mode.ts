import { publishFrom, publishSchema } from '../../pools/publish-mode.ts';
import type { PublishMode } from '../../pools/source.ts';
import { checkInOfSecret } from './check-in.ts';
import type { Secret } from './secret.ts';

const PUBLISH = 'pilotlight.dev/publish';

export function haveSamePublishMode(a: Secret, b: Secret): boolean {
  return a.metadata.annotations?.[PUBLISH] === b.metadata.annotations?.[PUBLISH];
}

/** Reads the annotation that stands for `publish` in `pool.yaml`. */
export function publishModeOfSecret(secret: Secret): { publish?: PublishMode; problem?: string } {
  const text = secret.metadata.annotations?.[PUBLISH];
  if (text === undefined) return {};
  const { data: publish, error } = publishSchema.shape.publish.safeParse(text);
  if (error) return { problem: `the annotation ${PUBLISH} ${error.issues[0]?.message ?? ''}` };
  if (publish === 'booted' && !checkInOfSecret(secret).checkIn) {
    return { problem: `the annotation ${PUBLISH}: booted needs pilotlight.dev/check-in: "true"` };
  }
  return publishFrom({ publish });
}
