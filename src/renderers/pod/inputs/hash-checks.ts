import type { PodSource } from '../../../pools/source.ts';
import { RenderError } from '../../../render/renderer.ts';
import { type InputSnapshot, PULL_SECRET, SERVER_CONFIG_MAP, USER_BUNDLE } from './snapshot.ts';

/** A minute, and the second to which the API server rounds its times down. */
const GRACE_PERIOD_MS = 61_000;

/** HyperShift never updates these two hashes, so an edit in place would mismatch for ever. */
const WRITTEN_ONCE = [
  { hash: 'pullSecret', key: 'pull-secret-hash', kind: 'Secret', name: PULL_SECRET },
  {
    hash: 'trustBundle',
    key: 'additional-trust-bundle-hash',
    kind: 'ConfigMap',
    name: USER_BUNDLE,
  },
] as const;

export interface Mismatch {
  message: string;
  /** From this time on, the live object is used all the same. */
  ignoredFrom: number;
}

/**
 * Throws `InputPending` for an input that is sure to catch up, and returns those that may not.
 * Their wait is timed from stored times, so that replicas agree and a restart does not repeat it.
 */
export function compareHashes(
  { hashes: wanted, createdAt }: PodSource,
  { hashes: found, cloudConfig }: InputSnapshot,
  changedAt: (name: string) => number,
): Mismatch[] {
  const lags = (hash: keyof typeof found) => Boolean(wanted[hash]) && wanted[hash] !== found[hash];
  const both = (hash: keyof typeof found) =>
    `(has ${shown(found[hash])}, expected ${shown(wanted[hash])})`;

  if (lags('configuration')) {
    const message = `ConfigMap ${SERVER_CONFIG_MAP} is out of date ${both('configuration')}`;
    throw new RenderError('InputPending', message);
  }
  if (cloudConfig && lags('cloudConfig')) {
    const message = `cloud config hash mismatch in ConfigMap ${cloudConfig} ${both('cloudConfig')}`;
    throw new RenderError('InputPending', message, { tag: 'cloud-config' });
  }
  return WRITTEN_ONCE.filter(({ hash }) => lags(hash)).map(({ key, kind, name }) => ({
    message: `${kind} ${name} does not match the token Secret's ${key}`,
    ignoredFrom: Math.max(createdAt, changedAt(name)) + GRACE_PERIOD_MS,
  }));
}

function shown(hash = ''): string {
  return /^[\w-]{1,64}$/.test(hash) ? hash : JSON.stringify(hash.slice(0, 64));
}
