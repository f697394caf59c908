import { X509Certificate } from 'node:crypto';
import type { Diagnostics } from '../diagnostics.ts';
import { readInline } from '../inline.ts';
import type { Config, Resource } from '../schema.ts';
import { placeOf } from '../syntax/source-location.ts';
import { nodesBelow, nodesOf } from './nodes.ts';
import { resourcesOf } from './resources.ts';

/**
 * What passes Ignition's validation and fails when it is acted on. These rules are for the merged
 * config alone, since a later config may mend what an earlier one says.
 */
export function checkOutcome(config: Config, review: Diagnostics): void {
  const { ignition, storage = {}, passwd = {} } = config;
  const authorities = new Set(ignition.security?.tls?.certificateAuthorities);
  for (const resource of resourcesOf(config)) {
    checkRequest(resource, review);
    if (authorities.has(resource)) checkAuthority(resource, review);
    else if (resource.compression || resource.verification) readInline(resource, review);
  }

  for (const appended of (storage.files ?? []).flatMap(({ append = [] }) => append)) {
    if (appended.source === undefined) {
      review.error(placeOf(appended, 'source'), 'required', 'is required');
    }
  }
  const nodes = nodesOf(storage);
  for (const node of nodesBelow(storage.files ?? [], nodes)) {
    const message = 'lies under a path that the config makes a file';
    review.error(placeOf(node, 'path'), 'path-under-file', message);
  }
  for (const node of nodes) {
    if (!isPossiblePath(node.path ?? '')) {
      const message = 'Linux allows no NUL, 255 bytes for a name and 4095 for a path';
      review.error(placeOf(node, 'path'), 'path-impossible', message);
    }
  }
  for (const node of [...(storage.files ?? []), ...(storage.links ?? [])]) {
    if (node.path === '/') review.error(placeOf(node, 'path'), 'path-impossible', 'is a directory');
  }
  const accounts = [...(passwd.users ?? []), ...(passwd.groups ?? [])];
  const toCreate = accounts.filter(({ shouldExist }) => shouldExist !== false);
  for (const named of [...toCreate, ...(storage.raid ?? []), ...(storage.luks ?? [])]) {
    if (!named.name) review.error(placeOf(named, 'name'), 'required', 'is required');
  }
}

function isPossiblePath(path: string): boolean {
  if (path.includes('\0') || Buffer.byteLength(path) > 4095) return false;
  return path.split('/').every((name) => Buffer.byteLength(name) <= 255);
}

function checkRequest(
  { httpHeaders = [], verification = {} }: Resource,
  review: Diagnostics,
): void {
  for (const header of httpHeaders) {
    const { name = '', value } = header;
    if (value === undefined) {
      const message = 'has no value, and no earlier config has a header of this name to remove';
      review.error(placeOf(header), 'empty-header', message);
    } else if (/[^\w!#$%&'*+.^`|~-]/.test(name) || /[^\t -~\x80-\uffff]/.test(value)) {
      const message = 'holds a line break or another character that HTTP does not allow';
      review.error(placeOf(header), 'invalid-header', message);
    }
  }
  if (/^sha\d+-[\da-f]*[^\da-f]/i.test(verification.hash ?? '')) {
    review.error(placeOf(verification, 'hash'), 'malformed-hash', 'must end in hex digits');
  }
}

function checkAuthority(authority: Resource, review: Diagnostics): void {
  const problem = bundleProblem(readInline(authority, review)?.toString('latin1') ?? '');
  if (problem) review.error(placeOf(authority, 'source'), 'invalid-ca', problem);
}

/** Ignition skips text before a certificate, and refuses any after the last one. */
function bundleProblem(bundle: string): string | undefined {
  const ended = bundle.endsWith('-----') ? `${bundle}\n` : bundle;
  const blocks = ended.split(/(?<=^-----END [A-Z\d ]{1,40}-----)[ \t]*\r?\n/m);
  const tail = blocks.pop();
  if (!blocks.every(isCertificate) || (tail && blocks.length === 0)) {
    return 'must hold PEM certificates and nothing else';
  }
  return tail ? 'nothing may follow the last certificate, not even a blank line' : undefined;
}

function isCertificate(pem: string): boolean {
  try {
    return new X509Certificate(pem).raw.length > 0;
  } catch {
    return false;
  }
}
