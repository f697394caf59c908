import { X509Certificate } from 'node:crypto';
import type { Diagnostics, Report } from '../diagnostics.ts';
import { readInline } from '../inline.ts';
import type { Config, Resource } from '../schema.ts';
import { locationOf } from '../syntax/source-location.ts';
import { nodesBelow, nodesOf } from './nodes.ts';
import { requireField, resourcesOf } from './resources.ts';

/**
 * Finds what passes Ignition's validation but fails during provisioning. These rules apply only to
 * the merged config, because a later config may correct an earlier one.
 */
export function checkProvisioning(config: Config, diagnostics: Diagnostics): void {
  const { ignition, storage = {}, passwd = {} } = config;
  const authorities = new Set(ignition.security?.tls?.certificateAuthorities);
  for (const resource of resourcesOf(config)) {
    checkRequest(resource, diagnostics);
    if (authorities.has(resource)) checkAuthority(resource, diagnostics);
    else if (resource.compression || resource.verification) readInline(resource, diagnostics);
  }

  for (const appended of (storage.files ?? []).flatMap(({ append = [] }) => append)) {
    if (appended.source === undefined) {
      diagnostics.error(locationOf(appended, 'source'), 'required', 'is required');
    }
  }
  const nodes = nodesOf(storage);
  for (const node of nodesBelow(storage.files ?? [], nodes)) {
    const message = 'lies under a path that the config makes a file';
    diagnostics.error(locationOf(node, 'path'), 'path-under-file', message);
  }
  for (const node of nodes) {
    if (!isPossiblePath(node.path ?? '')) {
      const message = 'Linux allows no NUL, 255 bytes for a name and 4095 for a path';
      diagnostics.error(locationOf(node, 'path'), 'path-impossible', message);
    }
  }
  for (const node of [...(storage.files ?? []), ...(storage.links ?? [])]) {
    if (node.path === '/')
      diagnostics.error(locationOf(node, 'path'), 'path-impossible', 'is a directory');
  }
  const accounts = [...(passwd.users ?? []), ...(passwd.groups ?? [])];
  const toCreate = accounts.filter(({ shouldExist }) => shouldExist !== false);
  for (const named of [...toCreate, ...(storage.raid ?? []), ...(storage.luks ?? [])]) {
    requireField(named, 'name', diagnostics);
  }
}

function isPossiblePath(path: string): boolean {
  if (path.includes('\0') || Buffer.byteLength(path) > 4095) return false;
  return path.split('/').every((name) => Buffer.byteLength(name) <= 255);
}

function checkRequest(resource: Resource, report: Report): void {
  const { httpHeaders = [], verification = {} } = resource;
  for (const header of httpHeaders) {
    const { name = '', value } = header;
    if (value === undefined) {
      const message = 'has no value, and no earlier config has a header of this name to remove';
      report.error(locationOf(header), 'empty-header', message);
    } else if (/[^\w!#$%&'*+.^`|~-]/.test(name) || /[^\t -~\x80-\uffff]/.test(value)) {
      const message = 'holds a line break or another character that HTTP does not allow';
      report.error(locationOf(header), 'invalid-header', message);
    }
  }
  if (/^sha\d+-[\da-f]*[^\da-f]/i.test(verification.hash ?? '')) {
    report.error(locationOf(verification, 'hash'), 'malformed-hash', 'must end in hex digits');
  }
}

function checkAuthority(authority: Resource, diagnostics: Diagnostics): void {
  const problem = bundleProblem(readInline(authority, diagnostics)?.toString('latin1') ?? '');
  if (problem) diagnostics.error(locationOf(authority, 'source'), 'invalid-ca', problem);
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
