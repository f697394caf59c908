import { readdir, stat } from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';
import { messageOf, PilotlightError } from '../base/errors.ts';
import { causeOf } from '../base/system-errors.ts';
import { describeMisfit } from '../check-in/fit.ts';
import { sampleCheckInConfig } from '../check-in/unit.ts';
import { type Composed, composePayload } from '../ignition/compose.ts';
import type { Finding } from '../ignition/finding.ts';
import { belongsToPool, type ConfigFile, isPoolName } from '../ignition/folder.ts';
import { overlayPayload } from '../ignition/overlay/merge.ts';
import { checkInOf } from '../pools/check-in.ts';
import { embedLocalFiles } from '../pools/embed-files.ts';
import type { Machine } from '../pools/machine.ts';
import type { Source } from '../pools/source.ts';
import { templatesOfSource } from '../pools/templates.ts';
import type { Flags, Values } from '../settings/flags.ts';
import { existingFolder, INCLUDE_ROOT_FLAG } from '../settings/include-root.ts';
import { list, text } from '../settings/values.ts';
import { isInventoryName } from '../stores/directory/inventory-file.ts';
import { openFolder, readPoolFolder } from '../stores/directory/pool-folder.ts';
import type { ReadLimits } from '../stores/directory/read-limits.ts';
import { checkMachines } from './inventory.ts';
import { readInput } from './read-input.ts';

export const CONFIG_FLAGS = {
  roles: {
    value: 'ROLE,…',
    help: 'The MachineConfig roles to use, in place of those in pool.yaml',
    parse: list,
  },
  filesDir: {
    value: 'DIR',
    help: "Where Butane files that are named singly find what they embed; by default in each one's folder",
    parse: existingFolder,
  },
  ...INCLUDE_ROOT_FLAG,
  stateDir: {
    value: 'DIR',
    help: "The server's state directory, which no pool may read",
    default: './state',
    parse: text,
  },
} satisfies Flags;

export type ConfigSettings = Values<typeof CONFIG_FLAGS>;

/**
 * A pool folder, or files: configs to merge as one pool, or manifests. `inventoryFolder` is the
 * folder of manifests that they come from, which may hold an inventory.
 */
export type Target = { folder: string } | { files: string[]; inventoryFolder?: string | undefined };

/** Makes each folder a target of its own, and all other paths together one more. */
export async function targetsOf(paths: string[]): Promise<Target[]> {
  if (paths.length === 0) {
    throw new PilotlightError('BadSetting', 'name a pool folder or config files');
  }
  const targets: Target[] = [];
  const files: string[] = [];
  for (const path of new Set(paths)) {
    if (await isFolder(path)) targets.push({ folder: path });
    else files.push(path);
  }
  return files.length > 0 ? [...targets, { files }] : targets;
}

/** Lists the folders that `serve --pools` would serve. */
export async function poolsIn(poolsDir: string, { stateDir }: ConfigSettings): Promise<string[]> {
  const names = await readdir(poolsDir).catch((error: unknown) => {
    throw new PilotlightError('BadSetting', `--pools ${poolsDir}: ${causeOf(error)}`);
  });
  const folders: string[] = [];
  for (const name of names.filter(isPoolName).sort()) {
    const path = join(poolsDir, name);
    if (resolve(path) !== resolve(stateDir) && (await isFolder(path))) folders.push(path);
  }
  return folders;
}

/** Whether a folder has a config or settings directly in it, as a pool does and `--pools` does not. */
export async function looksLikePool(folder: string): Promise<boolean> {
  const entries = await readdir(folder, { withFileTypes: true }).catch(() => undefined);
  const names = entries?.filter((entry) => !entry.isDirectory()).map(({ name }) => name);
  const isPoolFile = (name: string) =>
    /^pool\.ya?ml$/i.test(name) || (belongsToPool(name) && !isInventoryName(name));
  return names?.some(isPoolFile) ?? true;
}

/** Renders a source as far as that is possible without a server, and checks its machines. */
export function composeSource(
  source: Source,
  roles?: string[],
  machines: Machine[] = [],
): Composed {
  const composed = composeShared(source, roles);
  const hasCheckIn = checkInOf({ source }) !== undefined;
  const misfits = hasCheckIn && composed.payload ? checkInMisfits(composed.payload) : [];
  const { files } = templatesOfSource(source);
  // Every machine would repeat an error that the payload alone has.
  const ofMachines = checkMachines(
    composed.payload,
    files,
    machines,
    hasCheckIn && misfits.length === 0,
  );
  return { ...composed, findings: [...composed.findings, ...misfits, ...ofMachines] };
}

function checkInMisfits(payload: Uint8Array): Finding[] {
  const message = describeMisfit(
    payload,
    overlayPayload(payload, { extra: sampleCheckInConfig() }).findings,
  );
  return message ? [{ severity: 'error', code: 'check-in-conflict', message }] : [];
}

function composeShared(source: Source, roles?: string[]): Composed {
  if (source.kind === 'invalid') return { findings: [unreadable(undefined, source.message)] };
  if (source.kind !== 'merge') {
    const message = `this pool uses the ${source.kind} renderer, so only a server can render it`;
    return { findings: [{ severity: 'warning', code: 'not-merged', message }] };
  }
  return composePayload(source.files, { ...source, roles: roles?.length ? roles : source.roles });
}

export function readFolder(folder: string, settings: ConfigSettings): Promise<Source> {
  return readPoolFolder(folder, { limits: limitsFor(folder, settings) });
}

/** Findings name files as the user did. A url or pod pool gives a warning and no payload. */
export function composeFolderSource(
  folder: string,
  source: Source,
  roles?: string[],
  machines?: Machine[],
): Composed {
  const composed = composeSource(source, roles, machines);
  return { ...composed, findings: composed.findings.map((one) => inFolder(folder, one)) };
}

export function inFolder(folder: string, finding: Finding): Finding {
  return { ...finding, file: finding.file === undefined ? folder : join(folder, finding.file) };
}

export async function readConfigFiles(
  paths: string[],
): Promise<{ files: ConfigFile[]; failures: Finding[] }> {
  const files: ConfigFile[] = [];
  const failures: Finding[] = [];
  for (const path of paths) {
    try {
      const bytes = await readInput(path);
      if (path === '-') files.push({ name: 'stdin', bytes });
      else files.push({ name: path, bytes, modifiedAtMs: (await stat(path)).mtimeMs });
    } catch (error) {
      failures.push(unreadable(path, causeOf(error)));
    }
  }
  return { files, failures };
}

/** Merges files as one pool. `failures` are those that could not be read. */
export async function composeFiles(
  files: ConfigFile[],
  failures: Finding[],
  settings: ConfigSettings,
): Promise<Composed> {
  if (files.length === 0) return { findings: failures };
  const complete = await withLocalFiles(files, settings).catch((error: unknown) => {
    failures.push(unreadable(undefined, messageOf(error)));
    return [];
  });
  const composed = composePayload(complete, { roles: settings.roles, findings: failures });
  // Whoever gives Kubernetes manifests has most likely expected a pool to be among them.
  const noConfig = composed.findings.find(({ code }) => code === 'no-config');
  if (noConfig && composed.findings.some(({ code }) => code === 'kind-ignored')) {
    noConfig.message += ', and no IgnitionPool';
  }
  return composed;
}

/** Whoever names a file may read its folder, so each files directory is within the limits. */
async function withLocalFiles(
  files: ConfigFile[],
  settings: ConfigSettings,
): Promise<ConfigFile[]> {
  const candidates = files.map((file) => ({
    file,
    filesDir: settings.filesDir ?? dirname(file.name),
  }));
  const includeRoots = [...(settings.includeRoot ?? []), ...candidates.map((one) => one.filesDir)];
  const limits = { poolsDir: '/', includeRoots, stateDir: settings.stateDir };
  return (await embedLocalFiles(candidates, await openFolder('.', { limits }))).files;
}

function limitsFor(folder: string, { includeRoot, stateDir }: ConfigSettings): ReadLimits {
  return { poolsDir: dirname(resolve(folder)), includeRoots: includeRoot, stateDir };
}

async function isFolder(path: string): Promise<boolean> {
  return (await stat(path).catch(() => undefined))?.isDirectory() ?? false;
}

function unreadable(file: string | undefined, message: string): Finding {
  return { severity: 'error', code: 'unreadable', message, file };
}
