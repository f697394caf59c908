import { hasCode, ignoreLost } from '../base/errors.ts';
import type { Store } from './store.ts';

/** Reads the payload of any kept revision. One that no pool serves may be left only as a blob. */
export async function readPayload(
  { payloads, blobs }: Pick<Store, 'payloads' | 'blobs'>,
  digest: string,
): Promise<Buffer> {
  try {
    return await payloads.read(digest);
  } catch (error) {
    const copy = hasCode(error, 'PayloadLost') && (await blobs.read(digest).catch(ignoreLost));
    if (copy) return copy;
    throw error;
  }
}
