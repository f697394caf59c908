import type { Finding } from '../../ignition/finding.ts';
import type { Secret } from '../../kube/objects.ts';
import type { Inventory } from '../../machines/inventory/inventory.ts';
import { isTokenSecret, readTokenSecret } from '../../stores/kubernetes/token-secret.ts';
import { composeSource } from '../config-paths.ts';
import { machinesOfPool } from '../inventory.ts';
import {
  errorAt,
  inObject,
  isEncrypted,
  type ManifestObject,
  placeFinding,
  textsAt,
  warningAt,
} from './objects.ts';
import { readKeys, valueOf } from './values.ts';

/** Whether an object is a pool's Secret, or is evidently meant to be one. */
export function isPoolSecret(object: ManifestObject): boolean {
  if (object.kind !== 'Secret') return false;
  const metadata = metadataOf(object);
  const labels = textsAt(object.location.at('metadata', 'labels'));
  return isTokenSecret(metadata) || isTokenSecret({ ...metadata, annotations: labels });
}

/** Checks a pool's Secret as a server would. */
export function checkPoolSecret(object: ManifestObject, inventory?: Inventory): Finding[] {
  const { location: document } = object;
  const metadata = metadataOf(object);
  if (!isTokenSecret(metadata)) {
    const message = 'a server ignores this Secret, since what marks a pool must be an annotation';
    return [
      inObject(object, errorAt(document.at('metadata', 'labels'), 'marker-as-label', message)),
    ];
  }
  if (isEncrypted(object)) {
    const message = 'is encrypted, so it is not read';
    return [inObject(object, warningAt(document, 'not-merged', message))];
  }
  const { keys, errors } = readKeys(object);
  if (errors.length > 0) return errors;
  const encoded = [...keys].map(([key, { bytes }]) => [key, bytes.toString('base64')] as const);
  const immutable = valueOf(document.at('immutable').tree) === true;

  const { pool } = readTokenSecret({ metadata, data: Object.fromEntries(encoded), immutable });
  const machines = machinesOfPool(inventory, metadata.name);
  return composeSource(pool.source, undefined, machines).findings.map((finding) => {
    const key = finding.file ?? 'config';
    return placeFinding(finding, object, key, keys.get(key));
  });
}

function metadataOf({ name, location }: ManifestObject): Secret['metadata'] {
  const annotations = textsAt(location.at('metadata', 'annotations'));
  return { name, annotations, uid: '', resourceVersion: '' };
}
