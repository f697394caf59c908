import { readFiles } from '../compose.ts';
import type { Diagnostics } from '../diagnostics.ts';
import { hostnameSource, isHostname, MAX_HOSTNAME_LENGTH } from '../hostname.ts';
import { nodesOf } from '../rules/nodes.ts';
import type { Config } from '../schema.ts';
import { OLDEST_SPEC } from '../spec.ts';
import { LOCATION, SourceLocation } from '../syntax/source-location.ts';
import type { Variables } from '../templates/placeholders.ts';
import type { TemplateSet } from '../templates/template-set.ts';

export const HOSTNAME_PATH = '/etc/hostname';

/** What one node gets on top of its pool's payload. */
export interface Overlay {
  hostname?: string | undefined;
  /** An Ignition config, as text. */
  config?: string | undefined;
  /** A machine gets the templates, and its name as its host name unless they set one. */
  machine?: { name: string; variables: Variables } | undefined;
  /** An Ignition config of the server's own, as text. It merges before the rest. */
  extra?: string | undefined;
}

/** An overlay that has been read, with each of its configs validated alone. */
export interface Fragment {
  /** The configs, in merge order. */
  configs: Config[];
  /** Whether the payload's own host name file is to be left out. */
  replacesHostname: boolean;
}

/** Reads all but `extra`, which is the same for many nodes and so is indexed with the payload. */
export function readFragment(
  { hostname, config, machine }: Overlay,
  templates: TemplateSet | undefined,
  diagnostics: Diagnostics,
): Fragment {
  const templated = (machine && templates?.read(machine.variables, diagnostics)) ?? [];
  // A template that could not be read may be the one that sets the host name.
  const usesName = !diagnostics.failed && !templated.some(setsHostname);
  const name = hostname ?? (usesName ? machine?.name : undefined);

  let configs = [...templated, ...readText('config', config, diagnostics)];
  if (name !== undefined) {
    const location = SourceLocation.ofFile(hostname === undefined ? 'name' : 'hostname');
    configs = [...configs.map(withoutHostname), hostnameConfig(name, location, diagnostics)];
  }
  return { configs, replacesHostname: name !== undefined };
}

export function readExtra({ extra }: Overlay, diagnostics: Diagnostics): Config[] {
  return readText('server', extra, diagnostics);
}

/** Returns the configs to merge, in order. */
export function layersOver(bases: Config[], { configs, replacesHostname }: Fragment): Config[] {
  return [...(replacesHostname ? bases.map(withoutHostname) : bases), ...configs];
}

function readText(name: string, text: string | undefined, diagnostics: Diagnostics): Config[] {
  return text === undefined ? [] : readFiles([{ name, bytes: Buffer.from(text) }], {}, diagnostics);
}

function setsHostname({ storage }: Config): boolean {
  return nodesOf(storage).some(({ path }) => path === HOSTNAME_PATH);
}

/** Removes /etc/hostname, so that the node's file inherits no hash, headers or appended text. */
function withoutHostname(config: Config): Config {
  const files = config.storage?.files?.filter(({ path }) => path !== HOSTNAME_PATH);
  if (files?.length === config.storage?.files?.length) return config;
  return { ...config, storage: { ...config.storage, files } };
}

function hostnameConfig(name: string, location: SourceLocation, diagnostics: Diagnostics): Config {
  const ignition = { version: OLDEST_SPEC };
  if (!isHostname(name)) {
    const message = `must be a host name: at most ${MAX_HOSTNAME_LENGTH} letters, digits, inner dashes and dots`;
    diagnostics.error(location, 'invalid-hostname', message);
    return { ignition };
  }
  const contents = { source: hostnameSource(name) };
  const file = {
    path: HOSTNAME_PATH,
    overwrite: true,
    mode: 0o644,
    contents,
    [LOCATION]: location,
  };
  return { ignition, storage: { files: [file] } };
}
