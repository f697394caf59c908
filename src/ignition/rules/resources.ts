import type { Report, Scope } from '../diagnostics.ts';
import type { Config, Resource } from '../schema.ts';
import { compareSpecs, type Spec } from '../spec.ts';
import { dataUrlProblem, isDataUrl } from '../syntax/data-url.ts';
import { type Located, locationOf, type SourceLocation } from '../syntax/source-location.ts';
import { isHttp, schemeOf } from '../syntax/url.ts';

const SCHEMES = new Map<string, Spec>([
  ['http', '3.0.0'],
  ['https', '3.0.0'],
  ['tftp', '3.0.0'],
  ['s3', '3.0.0'],
  ['gs', '3.2.0'],
  ['arn', '3.4.0'],
]);
const HASHES = new Map<string, { since: Spec; digits: number }>([
  ['sha512', { since: '3.0.0', digits: 128 }],
  ['sha256', { since: '3.1.0', digits: 64 }],
]);

/** Reports a field that is absent or empty. */
export function requireField<T extends Located>(owner: T, key: keyof T & string, to: Report): void {
  if (!owner[key]) to.error(locationOf(owner, key), 'required', 'is required');
}

/** Refuses a value that is newer than the spec. Ignition only ignores a field that is too new. */
export function requireSpec(since: Spec, what: string, at: SourceLocation, scope: Scope): void {
  if (compareSpecs(scope.spec, since) >= 0) return;
  scope.error(at, 'value-too-new', `${what} needs spec ${since} or later`);
}

/** Everything in a config that has a `source`. */
export function resourcesOf({ ignition, storage }: Config): Resource[] {
  return [
    ignition.config?.replace,
    ...(ignition.config?.merge ?? []),
    ...(ignition.security?.tls?.certificateAuthorities ?? []),
    ...(storage?.luks ?? []).map(({ keyFile }) => keyFile),
    ...(storage?.files ?? []).flatMap(({ contents, append = [] }) => [contents, ...append]),
  ].filter((resource) => resource !== undefined);
}

export function checkResource(resource: Resource, scope: Scope): void {
  const { source, compression, verification, httpHeaders = [] } = resource;
  if (source) checkSource(source, locationOf(resource, 'source'), scope);
  if (compression && compression !== 'gzip') {
    const message = 'must be gzip or empty';
    scope.error(locationOf(resource, 'compression'), 'unknown-compression', message);
  }
  if (verification?.hash !== undefined) {
    const at = locationOf(verification, 'hash');
    if (source === undefined) scope.error(at, 'hash-without-source', 'needs a source');
    checkHash(verification.hash, at, scope);
  }

  if (httpHeaders.length > 0 && !isHttp(source)) {
    const message = 'only an http or https source takes httpHeaders';
    scope.error(locationOf(resource, 'httpHeaders'), 'headers-without-http', message);
  }
  for (const header of httpHeaders) {
    requireField(header, 'name', scope);
    if (header.value === '') scope.error(locationOf(header, 'value'), 'empty-header', 'is empty');
  }
}

export function checkHttpUrl(url: string | undefined, at: SourceLocation, scope: Scope): void {
  if (!isHttp(url)) scope.error(at, 'invalid-url', 'must be a valid http or https URL');
}

function checkSource(url: string, at: SourceLocation, scope: Scope): void {
  if (isDataUrl(url)) {
    const problem = dataUrlProblem(url);
    if (problem) scope.error(at, 'invalid-data-url', `the data: URL ${problem}`);
    return;
  }

  const scheme = schemeOf(url);
  const since = SCHEMES.get(scheme ?? '');
  if (scheme === undefined) scope.error(at, 'invalid-url', 'is not a valid URL');
  else if (!since) {
    const message = `must be a URL with one of the schemes data, ${[...SCHEMES.keys()].join(', ')}`;
    scope.error(at, 'unknown-scheme', message);
  } else requireSpec(since, `the scheme ${scheme}:`, at, scope);

  if (scheme === 'arn' && !isS3Arn(url)) {
    scope.error(at, 'invalid-url', 'is not the ARN of an S3 object');
  }
  if (scheme === 's3' || scheme === 'arn') {
    const query = new URLSearchParams(/^[^?#]*(\?[^#]*)/.exec(url)?.[1]);
    if (query.get('versionId') === '') scope.error(at, 'invalid-url', 'has an empty versionId');
  }
}

function isS3Arn(url: string): boolean {
  const [arn = ''] = url.split(/[?#]/, 1);
  const resource = /^[^:]*:[^:]*:s3:[^:]*:[^:]*:(.*)/.exec(arn)?.[1];
  if (resource === undefined) return false;
  return arn.split('/').length > (resource.startsWith('accesspoint/') ? 2 : 1);
}

function checkHash(hash: string, at: SourceLocation, scope: Scope): void {
  const [name = ''] = hash.split('-', 1);
  const known = HASHES.get(name);
  if (known && Buffer.byteLength(hash) === name.length + 1 + known.digits) {
    requireSpec(known.since, name, at, scope);
  } else {
    const message = 'must be sha512- and 128 hex digits, or sha256- and 64';
    scope.error(at, 'malformed-hash', message);
  }
}
