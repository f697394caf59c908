import { basename, dirname, resolve } from 'node:path';
import { messageOf } from '../../base/errors.ts';
import { SETTINGS_FILE } from '../../ignition/folder.ts';
import { collectFiles, collectTemplates } from '../../pools/collect-files.ts';
import { publishFrom } from '../../pools/publish-mode.ts';
import type { CheckInSetting, PublishMode, RendererName, Source } from '../../pools/source.ts';
import { FolderReader, type Inspect } from './folder-reader.ts';
import { FileError, PoolFiles } from './pool-files.ts';
import type { ReadLimits } from './read-limits.ts';
import { StatSnapshot } from './stat-snapshot.ts';

export interface ReadOptions {
  /** By default, the folder's parent is taken for `--pools`. */
  limits?: ReadLimits;
  /** By default, files are parsed on this thread. */
  inspect?: Inspect;
  /** The mode in which the pool has held edits back so far. A lost `pool.yaml` must not end it. */
  lastPublish?: PublishMode | undefined;
}

/**
 * Reads the source that a pool folder defines. Never rejects: a problem gives an `invalid` source
 * that names the file and the cause. Every path that was read is recorded in `snapshot`.
 */
export async function readPoolFolder(
  dir: string,
  options: ReadOptions = {},
  snapshot = new StatSnapshot(),
): Promise<Source> {
  let renderer: RendererName = 'merge';
  let checkIn: CheckInSetting | undefined;
  try {
    const reader = await openFolder(dir, options, snapshot);
    const settings = await reader.poolSettings('.');
    if (settings.kind === 'invalid') return settings;
    if (options.lastPublish && !settings.publish && !(await reader.hasSettings())) {
      const cause = `missing or empty, but it had publish: ${options.lastPublish}`;
      throw new FileError(SETTINGS_FILE, `${cause}; restore it, or write publish: auto`);
    }
    renderer = settings.kind;
    checkIn = settings.checkIn;
    if (settings.kind === 'url') {
      const { caFile, ...rest } = settings;
      const templates = await collectTemplates(reader);
      const source = { ...rest, ...(templates.length > 0 && { templates }) };
      return caFile === undefined ? source : { ...source, ca: await reader.certificates(caFile) };
    }
    const { files, templates, findings } = await collectFiles(reader, settings);
    return {
      kind: 'merge',
      files,
      folderName: basename(resolve(dir)),
      ...(checkIn && { checkIn }),
      ...publishFrom(settings),
      ...(settings.roles && { roles: settings.roles }),
      ...(templates.length > 0 && { templates }),
      ...(findings.length > 0 && { findings }),
    };
  } catch (error) {
    const message = messageOf(error).replace(/\p{Cc}/gu, '?');
    return { kind: 'invalid', renderer, message, ...(checkIn && { checkIn }) };
  }
}

export async function openFolder(
  dir: string,
  { limits = { poolsDir: dirname(resolve(dir)) }, inspect = inspectHere }: ReadOptions,
  snapshot = new StatSnapshot(),
): Promise<FolderReader> {
  return new FolderReader(await PoolFiles.open(resolve(dir), limits, snapshot), inspect);
}

const inspectHere: Inspect = async (file) =>
  (await import('../../ignition/inspect.ts')).inspectFile(file);
