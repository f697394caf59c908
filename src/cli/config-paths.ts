import { stat } from 'node:fs/promises';
import { join } from 'node:path';
import { PilotlightError } from '../base/errors.ts';
import { causeOf } from '../base/system-errors.ts';
import { type Composed, composePayload } from '../ignition/compose.ts';
import type { Finding } from '../ignition/finding.ts';
import type { ConfigFile } from '../ignition/folder.ts';
import { list } from '../settings/values.ts';
import { readPoolFolder } from '../stores/directory/pool-folder.ts';
import { readInput } from './read-input.ts';

export const ROLES_FLAG = {
  roles: {
    value: 'ROLE,…',
    help: 'The MachineConfig roles to use, in place of those in pool.yaml',
    parse: list,
  },
};

/** The input of one payload: a pool folder, or config files to merge. */
export type Target = { folder: string } | { files: string[] };

/** Makes each folder a target of its own, and all other paths together one more. */
export async function targetsOf(paths: string[]): Promise<Target[]> {
  if (paths.length === 0) {
    throw new PilotlightError('BadSetting', 'name a pool folder or config files');
  }
  const targets: Target[] = [];
  const files: string[] = [];
  for (const path of new Set(paths)) {
    const stats = await stat(path).catch(() => undefined);
    if (stats?.isDirectory()) targets.push({ folder: path });
    else files.push(path);
  }
  return files.length > 0 ? [...targets, { files }] : targets;
}

/** Findings name files as the user did. A url or pod pool gives a warning and no payload. */
export function composeTarget(target: Target, roles?: string[]): Promise<Composed> {
  return 'folder' in target
    ? composeFolder(target.folder, roles)
    : composeFiles(target.files, roles);
}

async function composeFolder(folder: string, roles?: string[]): Promise<Composed> {
  const source = await readPoolFolder(folder);
  if (source.kind === 'invalid') return { findings: [unreadable(folder, source.message)] };
  if (source.kind !== 'merge') {
    const message = `this pool uses the ${source.kind} renderer, so only a server can render it`;
    return { findings: [{ severity: 'warning', code: 'not-merged', message, file: folder }] };
  }
  const options = { folderName: source.folderName, roles: roles?.length ? roles : source.roles };
  const composed = composePayload(source.files, options);
  const findings = composed.findings.map((one) => ({ ...one, file: join(folder, one.file ?? '') }));
  return { ...composed, findings };
}

async function composeFiles(paths: string[], roles?: string[]): Promise<Composed> {
  const files: ConfigFile[] = [];
  const failures: Finding[] = [];
  for (const path of paths) {
    try {
      files.push(await readConfigFile(path));
    } catch (error) {
      failures.push(unreadable(path, causeOf(error)));
    }
  }
  if (failures.length === 0) return composePayload(files, { roles });
  const others = files.length > 0 ? composePayload(files, { roles }).findings : [];
  return { findings: [...failures, ...others] };
}

async function readConfigFile(path: string): Promise<ConfigFile> {
  const bytes = await readInput(path);
  if (path === '-') return { name: 'stdin', bytes };
  return { name: path, bytes, modifiedAtMs: (await stat(path)).mtimeMs };
}

function unreadable(file: string, message: string): Finding {
  return { severity: 'error', code: 'unreadable', message, file };
}
