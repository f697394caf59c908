// Checks a pool as far as that is possible without one of its objects, such as a sealed Secret.
import type { Finding } from '../../ignition/finding.ts';
import type { ConfigFile } from '../../ignition/folder.ts';
import { OLDEST_SPEC } from '../../ignition/spec.ts';
import { NO_SUCH_KEY } from '../../pools/ignition-pool/object-reader.ts';
import { NO_CONFIG } from '../../pools/ignition-pool/source.ts';
import type { Source } from '../../pools/source.ts';

/** The code of an error that the real contents of a key may not have. */
export const STAND_IN = 'stand-in';

const EMPTY_CONFIG = Buffer.from(JSON.stringify({ ignition: { version: OLDEST_SPEC } }));
/** These are errors in the data that is embedded, rather than in the config that embeds it. */
const DATA_ERRORS = ['invalid-json', 'invalid-gzip', 'hash-mismatch'];

/** An object that was not read may hold the pool's configs, or embed a key, or be embedded. */
export function assumingUnread(source: Source): Source | undefined {
  if (source.kind === 'invalid' && source.message.startsWith(NO_CONFIG)) return undefined;
  if (source.kind !== 'merge') return source;
  return {
    ...source,
    files: source.files.map(withStandIns),
    templates: source.templates?.map(withStandIns),
    findings: source.findings?.filter(({ code }) => code !== 'unused-key'),
  };
}

/** Gives each embedded key that was not found empty contents, so that the rest can be checked. */
function withStandIns(file: ConfigFile): ConfigFile {
  if (!file.local) return file;
  const files = new Map(file.local.files);
  for (const [key, found] of files) {
    if (found.kind !== 'unreadable' || found.reason !== NO_SUCH_KEY) continue;
    const bytes = /\.(ign|json)$/i.test(key) ? EMPTY_CONFIG : new Uint8Array();
    files.set(key, { kind: 'file', bytes, mode: 0 });
  }
  return { ...file, local: { ...file.local, files } };
}

export function blameStandIns(finding: Finding): Finding {
  const { code, path, message } = finding;
  if (path === undefined || !DATA_ERRORS.includes(code)) return finding;
  const remark = 'empty data stands in for each key that was not read';
  return { ...finding, code: STAND_IN, message: `${message} (${remark})` };
}
