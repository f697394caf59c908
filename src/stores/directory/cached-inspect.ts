import { LRUCache } from 'lru-cache';
import { digestOf } from '../../base/digest.ts';
import type { Inspection } from '../../ignition/inspect.ts';
import type { Inspect } from './folder-reader.ts';

const MAX_CACHED_FILES = 1000;

/** Parses a file once, although each change is read twice and many pools may include the file. */
export function cachedInspect(inspect: Inspect): Inspect {
  let cache: LRUCache<string, Promise<Inspection>> | undefined;
  return (file) => {
    cache ??= new LRUCache({ max: MAX_CACHED_FILES });
    const key = `${digestOf(file.bytes)} ${file.name}`;
    let inspection = cache.get(key);
    if (!inspection) {
      cache.set(key, (inspection = Promise.resolve(inspect(file))));
      inspection.catch(() => cache?.delete(key));
    }
    return inspection;
  };
}
