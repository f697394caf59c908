/** The stable Ignition config versions, oldest first. */
export const SPECS = ['3.0.0', '3.1.0', '3.2.0', '3.3.0', '3.4.0', '3.5.0', '3.6.0'] as const;
export type Spec = (typeof SPECS)[number];

export const OLDEST_SPEC: Spec = '3.0.0';
export const NEWEST_SPEC: Spec = '3.6.0';

const MEDIA_TYPE = 'application/vnd.coreos.ignition+json';
const VERSION = /^(\d{1,6})\.(\d{1,6})(?:\.\d{1,6})?(-experimental)?$/;

export function isSpec(value: unknown): value is Spec {
  return SPECS.includes(value as Spec);
}

/** Returns a negative number if `a` is older than `b`. */
export function compareSpecs(a: Spec, b: Spec): number {
  return SPECS.indexOf(a) - SPECS.indexOf(b);
}

/** Returns the newest Ignition version that an `Accept` header names. */
export function acceptedVersion(accept: string | undefined): string | undefined {
  let newest: string | undefined;
  for (const range of accept?.toLowerCase().split(',') ?? []) {
    const version = versionOfRange(range);
    if (version && (!newest || rank(version) > rank(newest))) newest = version;
  }
  return newest;
}

/** The newest spec that a client of `version` reads, or undefined if it reads none of ours. */
export function specFor(version: string): Spec | undefined {
  const limit = rank(version);
  return SPECS.findLast((spec) => rank(spec) <= limit);
}

/** The newest spec to send to a client: `any` if it names no version, `none` if it is too old. */
export function clientSpec(
  accept: string | undefined,
  userAgent: string | undefined,
): Spec | 'any' | 'none' {
  const version = acceptedVersion(accept);
  if (version === undefined) return 'any';
  // Ignition 2.0.x asks for 2.2.0 by mistake. Clients that really read spec 2 are numbered 0.x.
  if (version === '2.2.0' && /^Ignition\/\D{0,32}2\.0\./.test(userAgent ?? '')) return '3.0.0';
  return specFor(version) ?? 'none';
}

function versionOfRange(range: string): string | undefined {
  const [type, ...parameters] = range.split(';');
  if (type?.trim() !== MEDIA_TYPE) return undefined;
  for (const parameter of parameters) {
    const [name, value = ''] = parameter.split('=');
    const version = value.replaceAll('"', '').trim();
    if (name?.trim() === 'version' && VERSION.test(version)) return version;
  }
  return undefined;
}

/** Orders versions. An experimental one comes just before the stable one of its number. */
function rank(version: string): number {
  const [, major, minor, experimental] = VERSION.exec(version) ?? [];
  return Number(major) * 1e6 + Number(minor) - (experimental ? 0.5 : 0);
}
