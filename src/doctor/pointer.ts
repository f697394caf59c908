import { printable } from '../base/escape.ts';
import { Diagnostics } from '../ignition/diagnostics.ts';
import type { Finding } from '../ignition/finding.ts';
import { readInline } from '../ignition/inline.ts';
import { checkMerged, readPayload } from '../ignition/payload.ts';
import { replacementOf } from '../ignition/read-config.ts';
import type { Config, Resource } from '../ignition/schema.ts';
import { compareSpecs, type Spec } from '../ignition/spec.ts';
import { isDataUrl } from '../ignition/syntax/data-url.ts';
import { isHttp } from '../ignition/syntax/url.ts';
import { proxyFor } from './proxy.ts';
import { StepFailure, type StepResult } from './steps.ts';

const NEW_USER_DATA = 'Give the node the output of "pilotlight user-data POOL", unchanged.';

/** What user data tells a node to fetch, and how. */
export interface PointerConfig {
  url: URL;
  /** The request headers, by lower-case name. */
  headers: Record<string, string>;
  proxy: URL | undefined;
  /** PEM bundles to trust beside the public CAs. */
  authorities: string[];
  hasRemoteAuthority: boolean;
  gzip: boolean;
  hash: string | undefined;
}

/** Reads user data like a node whose newest spec is `spec`. */
export function readPointer(bytes: Buffer, spec: Spec): [PointerConfig, StepResult] {
  const diagnostics = new Diagnostics();
  const config = readPayload(bytes, diagnostics);
  if (config) checkMerged(config, diagnostics);
  if (!config || diagnostics.failed) {
    const cause = describeFirst(diagnostics.findings());
    throw new StepFailure('parse', cause, `Correct that. Or: ${NEW_USER_DATA}`);
  }
  const { version, proxy = {}, security, timeouts } = config.ignition;
  if (compareSpecs(version, spec) > 0) {
    const cause = `the user data is spec ${version}, and the node reads only up to ${spec}`;
    throw new StepFailure('parse', cause, 'Boot a newer image, or lower ignition.version.');
  }

  const replacement = replacementOf(config);
  const references = replacement ? [replacement] : (config.ignition.config?.merge ?? []);
  const reference = referenceWithToken(references, config);
  const url = URL.parse(reference.source ?? '');
  if (!url) throw new StepFailure('parse', 'the URL has no usable host and port', NEW_USER_DATA);
  const authorities = security?.tls?.certificateAuthorities ?? [];
  const pointer = {
    url,
    headers: headersOf(reference),
    proxy: proxyFor(url, proxy),
    authorities: authorities.flatMap((one) => readInline(one, diagnostics)?.toString() ?? []),
    hasRemoteAuthority: authorities.some(({ source }) => !isDataUrl(source)),
    gzip: reference.compression === 'gzip',
    hash: reference.verification?.hash,
  };

  const warnings = [
    references.length > 1 && 'its other references are not followed',
    timeouts?.httpTotal && `httpTotal ends the boot after ${timeouts.httpTotal} s of waiting`,
    ...diagnostics.findings().slice(0, 1).map(describe),
  ].filter(Boolean);
  const text = [`spec ${version}, points at ${url.origin}`, ...warnings].join('; ');
  return [pointer, { step: 'parse', result: warnings.length > 0 ? 'warn' : 'ok', text }];
}

/** Describes the first finding, and counts the errors that follow it. */
export function describeFirst(findings: Finding[]): string {
  const more = findings.filter(({ severity }) => severity === 'error').length - 1;
  return findings.slice(0, 1).map(describe).join('') + (more > 0 ? ` (and ${more} more)` : '');
}

function describe({ line, path, message }: Finding): string {
  const where = path ?? (line === undefined ? undefined : `line ${line}`);
  return printable(where ? `${where}: ${message}` : message);
}

function referenceWithToken(references: Resource[], { ignition }: Config): Resource {
  const remote = references.filter(({ source }) => isHttp(source));
  const found = remote.find((reference) => 'authorization' in headersOf(reference));
  if (found) return found;

  if (remote.length === 0) {
    const cause = 'this config points at no server: it has no http or https URL in ignition.config';
    const fix = `${NEW_USER_DATA} "pilotlight validate" checks other configs.`;
    throw new StepFailure('parse', cause, fix);
  }
  if (ignition.version === '3.0.0') {
    const cause = 'spec 3.0.0 ignores httpHeaders, so the node sends no token';
    throw new StepFailure('parse', cause, 'Set ignition.version to 3.1.0 or later.');
  }
  const inUrl = remote.some(({ source = '' }) => /[?@]|\/ignition\/./.test(source));
  const cause = inUrl
    ? 'the token seems to be in the URL, which a node prints to its console and the server refuses'
    : 'there is no Authorization in httpHeaders, so the node sends no token';
  throw new StepFailure('parse', cause, NEW_USER_DATA);
}

function headersOf({ httpHeaders = [] }: Resource): Record<string, string> {
  return Object.fromEntries(
    httpHeaders.map(({ name = '', value = '' }) => [name.toLowerCase(), value]),
  );
}
