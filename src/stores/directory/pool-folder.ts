import { X509Certificate } from 'node:crypto';
import { constants, type Stats } from 'node:fs';
import { readdir, readFile } from 'node:fs/promises';
import { basename, resolve } from 'node:path';
import { messageOf } from '../../base/errors.ts';
import { causeOf, isAbsent } from '../../base/system-errors.ts';
import { belongsToPool, type ConfigFile } from '../../ignition/folder.ts';
import { MAX_CONFIG_BYTES, mebibytes } from '../../ignition/limits.ts';
import { decodeText } from '../../ignition/text.ts';
import type { RendererName, Source } from '../../pools/source.ts';
import { parsePoolSettings, type PoolSettings, SETTINGS_FILE } from './pool-settings.ts';
import { StatSnapshot } from './stat-snapshot.ts';

/** The server holds a pool's files in memory, and digests them on the thread that serves. */
const MAX_FOLDER_BYTES = 2 * MAX_CONFIG_BYTES;

/**
 * Reads the source that a pool folder defines. Never rejects: a problem gives an `invalid` source
 * that names the file and the cause. Every path that was read is recorded in `snapshot`.
 */
export async function readPoolFolder(dir: string, snapshot = new StatSnapshot()): Promise<Source> {
  const folder = new FolderReader(resolve(dir), snapshot);
  let renderer: RendererName = 'merge';
  try {
    const names = await folder.list();
    const misnamed = names.find((name) => name !== SETTINGS_FILE && /^pool\.ya?ml$/i.test(name));
    if (misnamed) throw fileError(misnamed, `a pool's settings must be named ${SETTINGS_FILE}`);
    const settings: PoolSettings = names.includes(SETTINGS_FILE)
      ? await parsePoolSettings(await folder.text(SETTINGS_FILE))
      : { kind: 'merge' };
    if (settings.kind === 'invalid') return settings;
    renderer = settings.kind;
    if (settings.kind === 'merge') {
      return { ...settings, files: await folder.configs(names), folderName: basename(folder.dir) };
    }
    const { caFile, ...source } = settings;
    return caFile === undefined ? source : { ...source, ca: await folder.certificates(caFile) };
  } catch (error) {
    return { kind: 'invalid', renderer, message: messageOf(error) };
  }
}

/** Reads the files of a pool. Each error is one line that starts with the file's name. */
class FolderReader {
  readonly dir: string;
  readonly #snapshot: StatSnapshot;
  #bytesRead = 0;

  constructor(dir: string, snapshot: StatSnapshot) {
    this.dir = dir;
    this.#snapshot = snapshot;
  }

  async list(): Promise<string[]> {
    try {
      await this.#snapshot.stat(this.dir);
      return (await readdir(this.dir)).sort();
    } catch (error) {
      this.#snapshot.invalidate(this.dir);
      throw fileError(this.dir, causeOf(error));
    }
  }

  async configs(names: string[]): Promise<ConfigFile[]> {
    const files: ConfigFile[] = [];
    for (const name of names) {
      if (!belongsToPool(name)) continue;
      const stats = await this.#stat(name);
      if (stats.isDirectory()) continue;
      files.push({ name, bytes: await this.#read(name, stats), modifiedAtMs: stats.mtimeMs });
    }
    return files;
  }

  async text(name: string): Promise<string> {
    const text = decodeText(await this.#read(name, await this.#stat(name)));
    if (text === undefined) throw fileError(name, 'not UTF-8 or UTF-16 text');
    return text;
  }

  async certificates(name: string): Promise<string> {
    const pem = await this.text(name);
    try {
      new X509Certificate(pem);
      return pem;
    } catch {
      throw fileError(name, 'holds no PEM certificate');
    }
  }

  async #stat(name: string): Promise<Stats> {
    try {
      return await this.#snapshot.stat(resolve(this.dir, name));
    } catch (error) {
      throw fileError(name, isAbsent(error) ? 'no such file, or a broken symlink' : causeOf(error));
    }
  }

  async #read(name: string, stats: Stats): Promise<Buffer> {
    if (!stats.isFile()) throw fileError(name, 'not a regular file');
    if (stats.size > MAX_CONFIG_BYTES) {
      throw fileError(name, `larger than the limit of ${mebibytes(MAX_CONFIG_BYTES)}`);
    }
    this.#bytesRead += stats.size;
    if (this.#bytesRead > MAX_FOLDER_BYTES) {
      throw fileError(
        name,
        `takes the pool's files over the limit of ${mebibytes(MAX_FOLDER_BYTES)}`,
      );
    }
    const path = resolve(this.dir, name);
    try {
      // Without O_NONBLOCK, a FIFO that has just taken the file's place would hang the read.
      return await readFile(path, { flag: constants.O_RDONLY | constants.O_NONBLOCK });
    } catch (error) {
      this.#snapshot.invalidate(path);
      throw fileError(name, causeOf(error));
    }
  }
}

function fileError(name: string, cause: string): Error {
  return new Error(`${name.replace(/\p{Cc}/gu, '?')}: ${cause}`);
}
