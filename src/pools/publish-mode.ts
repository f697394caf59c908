import * as z from 'zod';
import type { Pool } from './pool.ts';
import { PUBLISH_MODES, type PublishMode } from './source.ts';

/** The key with which a pool says when a new revision reaches its nodes. */
export const publishSchema = z.object({
  publish: z.enum(PUBLISH_MODES, 'must be auto, manual or booted'),
});

/** Returns the part of a source that the parsed key stands for. */
export function publishFrom({ publish = 'auto' }: { publish?: PublishMode | undefined }): {
  publish?: PublishMode;
} {
  return publish === 'auto' ? {} : { publish };
}

/** Returns undefined while the pool's definition cannot be read, since it may ask for any mode. */
export function publishModeOf({ source }: Pick<Pool, 'source'>): PublishMode | undefined {
  if (source.kind === 'invalid' || source.kind === 'unread' || source.kind === 'missing')
    return undefined;
  return source.publish ?? 'auto';
}
