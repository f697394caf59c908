import { composeConfigs, readFiles } from './compose.ts';
import { Diagnostics } from './diagnostics.ts';
import type { Finding } from './finding.ts';
import { hostnameSource, isHostname, MAX_HOSTNAME_LENGTH } from './hostname.ts';
import { readPayload, summarize, type Summary, writePayload } from './payload.ts';
import type { Config } from './schema.ts';
import { OLDEST_SPEC } from './spec.ts';
import { SourceLocation } from './syntax/source-location.ts';

const HOSTNAME_PATH = '/etc/hostname';

/** What a node token adds to its pool's payload. */
export interface Overlay {
  hostname?: string;
  /** An Ignition config, as text. */
  config?: string;
}

export interface Overlaid {
  /** `payload` and `summary` are absent exactly when there is an error. */
  payload?: Uint8Array;
  summary?: Summary;
  findings: Finding[];
}

/** Merges an overlay over a payload, if one is given, and validates the result. */
export function overlayPayload(bytes: Uint8Array | undefined, overlay: Overlay): Overlaid {
  const diagnostics = new Diagnostics();
  const base = bytes && readPayload(bytes, diagnostics);
  // An empty config replaces a missing payload, so that a remote `replace` is always refused.
  let configs: Config[] = [base ?? { ignition: { version: OLDEST_SPEC } }];
  if (overlay.config !== undefined) {
    const file = { name: 'config', bytes: Buffer.from(overlay.config) };
    configs = configs.concat(readFiles([file], {}, diagnostics));
  }
  if (overlay.hostname !== undefined) {
    configs = [...configs.map(withoutHostname), hostnameConfig(overlay.hostname, diagnostics)];
  }

  const config = composeConfigs(configs, diagnostics);
  const payload = writePayload(config, diagnostics);
  // Warnings about the payload, which has no file name, belong to its pool.
  const findings = diagnostics
    .findings()
    .filter(({ severity, file }) => severity === 'error' || file);
  return payload ? { payload, summary: summarize(config), findings } : { findings };
}

/** Removes /etc/hostname, so that the token's file inherits no hash, headers or appended text. */
function withoutHostname(config: Config): Config {
  const files = config.storage?.files?.filter(({ path }) => path !== HOSTNAME_PATH);
  return { ...config, storage: { ...config.storage, files } };
}

function hostnameConfig(hostname: string, diagnostics: Diagnostics): Config {
  const ignition = { version: OLDEST_SPEC };
  if (!isHostname(hostname)) {
    const message = `must be a host name: at most ${MAX_HOSTNAME_LENGTH} letters, digits, inner dashes and dots`;
    diagnostics.error(SourceLocation.ofFile('hostname'), 'invalid-hostname', message);
    return { ignition };
  }
  const contents = { source: hostnameSource(hostname) };
  const file = { path: HOSTNAME_PATH, overwrite: true, mode: 0o644, contents };
  return { ignition, storage: { files: [file] } };
}
