import { asBuffer } from '../../base/bytes.ts';
import { IN_POOL_SETTINGS, isButaneName } from '../folder.ts';
import { MAX_EXPANDED_BYTES, MAX_VALUES, mebibytes } from '../limits.ts';
import { resourcesOf } from '../rules/resources.ts';
import type { Resource } from '../schema.ts';
import { type Located, locationOf, type SourceLocation } from '../syntax/source-location.ts';
import { decodeText } from '../text.ts';
import type { Context } from './context.ts';
import { localPath, type Unreadable } from './local-files.ts';
import type { Butane, ButaneResource } from './schema.ts';

/** About how many values the Ignition entry of one embedded file holds. */
const VALUES_PER_FILE = 8;

/** Puts the data of each `inline`, `local` and `*_local` into the field that it stands for. */
export function embedContents(config: Butane, context: Context): void {
  const { merge = [], replace } = config.ignition.config ?? {};
  for (const reference of [...merge, replace ?? {}]) refuseButane(reference, context);
  for (const resource of resourcesOf(config)) embedResource(resource, context);
  for (const unit of config.systemd?.units ?? []) {
    for (const owner of [unit, ...(unit.dropins ?? [])]) embedUnit(owner, context);
  }
  for (const user of config.passwd?.users ?? []) {
    const keys = user.sshAuthorizedKeysLocal?.flatMap((path, index) => {
      const text = readText(path, locationOf(user, 'ssh_authorized_keys_local', index), context);
      return text?.split(/\r?\n/).filter(Boolean) ?? [];
    });
    if (keys) user.sshAuthorizedKeys = [...(user.sshAuthorizedKeys ?? []), ...keys];
  }
}

/**
 * Gives a resource its data. The data is never compressed, so that a payload's bytes do not depend
 * on a version of zlib. An empty `compression` keeps an earlier config's from being inherited.
 */
export function withData(resource: Resource | undefined, bytes: Uint8Array): Resource {
  const source = `data:;base64,${asBuffer(bytes).toString('base64')}`;
  return { ...resource, source, compression: resource?.compression ?? '' };
}

/** Looks up a path that the config names, or reports why it cannot be read. */
export function findLocal<T extends { kind: 'file' | 'tree' }>(
  known: Map<string, T | Unreadable> | undefined,
  written: string,
  at: SourceLocation,
  { error }: Context,
): T | undefined {
  const path = localPath(written);
  const found = path === undefined ? undefined : known?.get(path);
  if (written === '') error(at, 'required', 'is required');
  else if (path === undefined) {
    const advice = 'a pool in a folder can choose another with filesDir in pool.yaml';
    error(at, 'local-outside', `leads out of the files directory; ${advice}`);
  } else if (!known) {
    error(at, 'no-files-dir', 'only a config in a folder can embed files; write the data inline');
  } else if (!found || found.kind === 'unreadable') {
    error(at, 'local-unreadable', found?.reason ?? 'was not read');
  } else return found;
  return undefined;
}

/** Charges the budget, because a short config can embed the same file or tree many times. */
export function fitsBudget(bytes: number, at: SourceLocation, { budget, error }: Context): boolean {
  budget.expandedBytes -= bytes;
  budget.values -= VALUES_PER_FILE;
  if (budget.expandedBytes >= 0 && budget.values >= 0) return true;
  const limit = `${mebibytes(MAX_EXPANDED_BYTES)} or ${MAX_VALUES / VALUES_PER_FILE} files`;
  error(at, 'too-large', `what the configs embed is over the limit of ${limit}`);
  return false;
}

function refuseButane(reference: ButaneResource, { error }: Context): void {
  if (!isButaneName(reference.local ?? '')) return;
  const message = `is Butane, which cannot be merged from here; list it under include ${IN_POOL_SETTINGS}`;
  error(locationOf(reference, 'local'), 'butane', message);
}

function embedResource(resource: ButaneResource, context: Context): void {
  const { source, inline, local } = resource;
  const at = locationOf(resource, local === undefined ? 'inline' : 'local');
  if ([source, inline, local].filter((given) => given !== undefined).length > 1) {
    context.error(at, 'several-sources', 'give only one of source, inline and local');
    return;
  }
  let bytes: Uint8Array | undefined;
  if (inline !== undefined) bytes = Buffer.from(inline);
  else if (local !== undefined) bytes = readBytes(local, at, context);
  if (bytes) Object.assign(resource, withData(resource, bytes));
}

function embedUnit(
  unit: Located & { contents?: string; contentsLocal?: string },
  context: Context,
): void {
  if (unit.contentsLocal === undefined) return;
  const at = locationOf(unit, 'contents_local');
  if (unit.contents !== undefined) {
    context.error(at, 'several-sources', 'give only one of contents and contents_local');
  } else if (unit.contentsLocal) unit.contents = readText(unit.contentsLocal, at, context);
}

function readBytes(path: string, at: SourceLocation, context: Context): Uint8Array | undefined {
  const bytes = findLocal(context.local?.files, path, at, context)?.bytes;
  return bytes && fitsBudget(bytes.length, at, context) ? bytes : undefined;
}

function readText(path: string, at: SourceLocation, context: Context): string | undefined {
  const bytes = readBytes(path, at, context);
  const text = bytes && decodeText(bytes);
  if (bytes && text === undefined) {
    context.error(at, 'not-text', 'is not UTF-8 or UTF-16 text; save the file as UTF-8');
  }
  return text;
}
