import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setImmediate as yieldToEventLoop } from 'node:timers/promises';
import type { Logger } from 'pino';
import type { z } from 'zod';
import { causeOf, isAbsent } from '../../base/system-errors.ts';
import { type Decoded, decodeRecord, encodeRecord, type RecordKind } from '../records.ts';
import { keepRecords } from './folder-restorer.ts';
import type { StateDirectory } from './state-directory.ts';

const SUFFIX = '.json';
const READS_PER_YIELD = 200;

interface Options<T> {
  kind: RecordKind;
  folder: string;
  schema: z.ZodType<T>;
  /** The name that a record belongs under. A copy under any other counts as damaged. */
  nameOf: (record: T) => string;
}

/** A folder of the state directory with one JSON file per record. */
export class RecordFolder<T extends object> {
  /** What is wrong with each record that could not be read, by name. */
  readonly damage = new Map<string, string>();
  readonly #state: StateDirectory;
  readonly #log: Logger;
  readonly #options: Options<T>;
  /** The records that should be on disk, by name. */
  readonly #known = new Map<string, T>();

  constructor(state: StateDirectory, log: Logger, options: Options<T>) {
    this.#state = state;
    this.#log = log;
    this.#options = options;
    keepRecords(state, options.folder, {
      names: this.#known,
      textOf: (name) => {
        const record = this.#known.get(name);
        return record && encodeRecord(options.kind, options.schema, record);
      },
    });
  }

  /** Reads every undamaged record. Rejects with `BadSetting` if a newer version wrote any. */
  async readAll(): Promise<T[]> {
    const records: T[] = [];
    for (const [index, file] of (await this.#state.list(this.#options.folder)).entries()) {
      if (index % READS_PER_YIELD === 0) await yieldToEventLoop();
      if (file.startsWith('.') || !file.endsWith(SUFFIX)) continue;
      const name = file.slice(0, -SUFFIX.length);
      const decoded = this.#decode(name);
      if (decoded?.kind === 'newer') {
        throw this.#state.badSetting(`${this.#fileOf(name)} ${decoded.problem}`);
      }
      const record = this.#trackDamage(name, decoded);
      if (record) records.push(record);
    }
    return records;
  }

  /** Gives undefined if the record is gone or damaged; `damage` says which. */
  read(name: string): T | undefined {
    return this.#trackDamage(name, this.#decode(name));
  }

  async write(record: T): Promise<void> {
    const { kind, nameOf, schema } = this.#options;
    await this.#state.write(this.#fileOf(nameOf(record)), encodeRecord(kind, schema, record));
    this.#known.set(nameOf(record), record);
  }

  async remove(name: string): Promise<void> {
    await this.#state.remove(this.#fileOf(name));
    this.#known.delete(name);
    this.damage.delete(name);
  }

  #decode(name: string): Decoded<T> | undefined {
    let text: string;
    try {
      // For thousands of small files at start-up, a synchronous read is several times faster.
      text = readFileSync(join(this.#state.path, this.#fileOf(name)), 'utf8');
    } catch (error) {
      if (isAbsent(error)) return undefined;
      return { kind: 'damaged', problem: `cannot be read: ${causeOf(error)}` };
    }
    const { kind, nameOf, schema } = this.#options;
    const decoded = decodeRecord(kind, schema, text);
    if (decoded.kind !== 'ok' || nameOf(decoded.value) === name) return decoded;
    return { kind: 'damaged', problem: 'is damaged: it belongs under another name' };
  }

  #trackDamage(name: string, decoded: Decoded<T> | undefined): T | undefined {
    if (!decoded || decoded.kind === 'ok') {
      if (this.damage.delete(name)) this.#log.info({ file: this.#fileOf(name) }, 'damage cleared');
      if (decoded) this.#known.set(name, decoded.value);
      return decoded?.value;
    }
    const file = this.#fileOf(name);
    const message = `${file} in the state directory ${decoded.problem}; restore or delete it`;
    if (!this.damage.has(name)) this.#log.error({ file, cause: message }, 'record unreadable');
    this.damage.set(name, message);
    return undefined;
  }

  #fileOf(name: string): string {
    return `${this.#options.folder}/${name}${SUFFIX}`;
  }
}
