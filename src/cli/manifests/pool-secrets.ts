import type { Finding } from '../../ignition/finding.ts';
import type { Secret } from '../../kube/objects.ts';
import type { Inventory } from '../../machines/inventory/inventory.ts';
import { isTokenSecret, readTokenSecret } from '../../stores/kubernetes/token-secret.ts';
import { composeSource } from '../config-paths.ts';
import { machinesOfPool } from '../inventory.ts';
import { errorAt, type ManifestObject, placeFinding, textsAt } from './objects.ts';
import { NOT_BASE64 } from './values.ts';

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
    return [errorAt(document.at('metadata', 'labels'), 'marker-as-label', message)];
  }
  const data = textsAt(document.at('data'));
  const malformed = Object.keys(data).filter(
    (key) => !/^[A-Za-z\d+/=\r\n]*$/.test(data[key] ?? ''),
  );
  if (malformed.length > 0) {
    const message = `${NOT_BASE64} stringData`;
    return malformed.map((key) => errorAt(document.at('data', key), 'not-base64', message));
  }
  for (const [key, text] of Object.entries(textsAt(document.at('stringData')))) {
    data[key] = Buffer.from(text).toString('base64');
  }
  const secret: Secret = { metadata, data, immutable: textsAt(document).immutable === 'true' };

  const { source } = readTokenSecret(secret).pool;
  const machines = machinesOfPool(inventory, metadata.name);
  return composeSource(source, undefined, machines).findings.map((finding) => {
    const key = finding.file ?? 'config';
    const value = ['stringData', 'data']
      .map((field) => ({ location: document.at(field, key), isBase64: field === 'data' }))
      .find(({ location }) => location.tree);
    return placeFinding(finding, object, key, value);
  });
}

function metadataOf({ name, location }: ManifestObject): Secret['metadata'] {
  const annotations = textsAt(location.at('metadata', 'annotations'));
  return { name, annotations, uid: '', resourceVersion: '' };
}
