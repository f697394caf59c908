import { LRUCache } from 'lru-cache';
import { asBuffer } from '../base/bytes.ts';
import { type ConfigEngine, TaskContext } from '../ignition/engine.ts';
import type { Finding } from '../ignition/finding.ts';
import type { Config } from '../ignition/schema.ts';
import { checkInOf } from '../pools/check-in.ts';
import { readPayload } from '../pools/read-payload.ts';
import type { Store } from '../pools/store.ts';
import { CHECK_IN_STAGE, type FitCheck } from '../render/publish.ts';
import { CHECK_IN_PATHS, sampleCheckInConfig } from './unit.ts';

/**
 * Says in one line why check-in does not fit a payload, given the findings from merging the two.
 * The line is empty if it fits.
 */
export function describeMisfit(payload: Uint8Array, findings: Finding[]): string {
  const error = findings.find(({ severity }) => severity === 'error');
  const cause = error?.message ?? replacedFile(asBuffer(payload));
  return cause ? `check-in cannot add its unit and its files in /etc/pilotlight: ${cause}` : '';
}

/** A merge would replace a pool's own file at one of check-in's paths without any finding. */
function replacedFile(payload: Buffer): string | undefined {
  // The search spares nearly every payload from being parsed on the serving thread.
  if (!CHECK_IN_PATHS.some((path) => payload.includes(path))) return undefined;
  const { storage } = JSON.parse(payload.toString()) as Config;
  const file = storage?.files?.find(({ path = '' }) => CHECK_IN_PATHS.includes(path));
  return file && `the pool has a file of its own at ${file.path ?? ''}; move it`;
}

/** Returns the check that tries a pool's check-in against its render, once for each payload. */
export function checkInFit(
  store: Pick<Store, 'payloads' | 'blobs'>,
  engine: Pick<ConfigEngine, 'checkNodes'>,
): FitCheck {
  const causes = new LRUCache<string, string>({ maxSize: 1000, sizeCalculation: () => 1 });
  async function causeOf(digest: string, poolName: string): Promise<string> {
    const overlay = { extra: sampleCheckInConfig() };
    const payload = await readPayload(store, digest);
    const findings = await engine.checkNodes(payload, [], [overlay], new TaskContext(poolName));
    const cause = describeMisfit(payload, findings.flat());
    causes.set(digest, cause);
    return cause;
  }

  return async (pool, { key, digest }) => {
    const cause = checkInOf(pool) && (causes.get(digest) ?? (await causeOf(digest, pool.name)));
    if (cause) {
      return { key, code: 'InvalidConfig', stage: CHECK_IN_STAGE, message: cause };
    }
    // A payload that was refused for long enough has been collected as garbage.
    if (pool.failure?.stage === CHECK_IN_STAGE) await store.payloads.read(digest);
    return undefined;
  };
}
