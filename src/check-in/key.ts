import { randomBytes } from 'node:crypto';
import * as z from 'zod';
import type { Collection, CollectionKind } from '../pools/collection.ts';

const RECORD = 'key';

export type KeyCollection = Collection<{ secret: string }>;

/** The one secret with which all replicas sign check-in credentials. */
export const CHECK_IN_KEY: CollectionKind<{ secret: string }> = {
  name: 'check-in-key',
  format: 1,
  schema: z.strictObject({ secret: z.string().min(32) }),
};

export function storedKey(keys: KeyCollection): string | undefined {
  return keys.records.get(RECORD)?.secret;
}

/** Stores a new key, unless another replica has. */
export async function createKey(keys: KeyCollection): Promise<void> {
  const secret = randomBytes(32).toString('base64url');
  await keys.update(RECORD, (stored) => (stored ? undefined : { secret }));
}
