import { LRUCache } from 'lru-cache';
import type { ConfigEngine } from '../ignition/engine.ts';
import type { Finding } from '../ignition/finding.ts';
import { checkInOf } from '../pools/check-in.ts';
import { readPayload } from '../pools/read-payload.ts';
import type { Store } from '../pools/store.ts';
import { CHECK_IN_STAGE, type FitCheck } from '../render/publish.ts';
import { sampleCheckInConfig } from './unit.ts';

/** Turns the findings from merging check-in over a payload into one line, empty if it fits. */
export function describeMisfit(findings: Finding[]): string {
  const error = findings.find(({ severity }) => severity === 'error');
  if (!error) return '';
  return `check-in cannot add its unit and its files in /etc/pilotlight: ${error.message}`;
}

/** Returns the check that tries a pool's check-in against its render, once for each payload. */
export function checkInFit(
  store: Pick<Store, 'payloads' | 'blobs'>,
  engine: Pick<ConfigEngine, 'checkNodes'>,
): FitCheck {
  const causes = new LRUCache<string, string>({ maxSize: 1000, sizeCalculation: () => 1 });
  async function causeOf(digest: string): Promise<string> {
    const overlay = { extra: sampleCheckInConfig() };
    const findings = await engine.checkNodes(await readPayload(store, digest), [], [overlay]);
    const cause = describeMisfit(findings.flat());
    causes.set(digest, cause);
    return cause;
  }

  return async (pool, { key, digest }) => {
    const cause = checkInOf(pool) && (causes.get(digest) ?? (await causeOf(digest)));
    if (cause) {
      return { key, code: 'InvalidConfig', stage: CHECK_IN_STAGE, message: cause };
    }
    // A payload that was refused for long enough has been collected as garbage.
    if (pool.failure?.stage === CHECK_IN_STAGE) await store.payloads.read(digest);
    return undefined;
  };
}
