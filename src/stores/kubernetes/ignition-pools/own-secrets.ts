import { readFile } from 'node:fs/promises';
import { MANAGED_BY, type Secret } from '../../../kube/objects.ts';
import { hasEntries, textAt } from '../secret.ts';
import { isTokenSecret } from '../token-secret.ts';

/** Every Secret that the server makes for itself has a name that begins with this. */
const OWN_NAME_PREFIX = 'pilotlight-';

/** Says which Secrets of the server's namespace it depends on, beyond those that it makes. */
export interface OwnSecrets {
  names: string[];
  /** The files with the server's key and admin token, which may be mounted from any Secret. */
  files: string[];
}

/** Whether a name in the server's namespace is kept for the server. */
export function isReservedName(name: string, own: OwnSecrets): boolean {
  return name.startsWith(OWN_NAME_PREFIX) || own.names.includes(name);
}

/** Says why no pool may include a Secret. `own` is given if it is in the server's namespace. */
export async function whyNotIncludable(
  secret: Secret,
  own: OwnSecrets | undefined,
): Promise<string | undefined> {
  const { metadata } = secret;
  if (hasEntries(metadata.labels, MANAGED_BY) || isTokenSecret(metadata))
    return 'Pilotlight manages it';
  if (!own) return undefined;
  if (secret.type !== 'Opaque') return "in the server's namespace, only an Opaque Secret can";
  const values = Object.keys(secret.data ?? {}).map((key) => textAt(secret, key));
  const contents = await Promise.all(own.files.map((file) => readFile(file, 'utf8')));
  const holdsOwnFile = contents.some((content) => values.includes(content.trim()));
  return holdsOwnFile || own.names.includes(metadata.name) ? "it is the server's own" : undefined;
}
