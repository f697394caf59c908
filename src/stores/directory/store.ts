import { once } from 'node:events';
import { opendir, stat } from 'node:fs/promises';
import { resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Logger } from 'pino';
import { hasCode, messageOf, PilotlightError } from '../../base/errors.ts';
import { causeOf, hasErrno } from '../../base/system-errors.ts';
import { PoolIndex } from '../../pools/pool-index.ts';
import type { Store } from '../../pools/store.ts';
import { deleteTokensOf } from '../cascade.ts';
import { cachedInspect } from './cached-inspect.ts';
import { CollectionFolders } from './collections.ts';
import { CA_CERT, Credentials } from './credentials.ts';
import type { Inspect } from './folder-reader.ts';
import { keepManifest, readManifest, writeManifest } from './manifest.ts';
import { NodeTokenRecords } from './node-token-records.ts';
import { PayloadFiles } from './payload-files.ts';
import type { ReadOptions } from './pool-folder.ts';
import { PoolRecords } from './pool-records.ts';
import { PoolsDirectory } from './pools-directory.ts';
import { isSameFile, type ReadLimits } from './read-limits.ts';
import { StateDirectory } from './state-directory.ts';

const CHECK_EVERY_MS = 250;
const RESYNC_EVERY_MS = 1000;

export interface DirectoryStoreOptions extends ReadLimits {
  stateDir: string;
  log: Logger;
  /** Parses the files that name other files. The server passes a worker thread's. */
  inspect?: Inspect;
}

/** Reads pools from the subfolders of one directory, and writes its state in another. Opens once. */
export class DirectoryStore implements Store {
  readonly index = new PoolIndex();
  readonly pools: PoolRecords;
  readonly nodeTokens: NodeTokenRecords;
  readonly payloads: PayloadFiles;
  readonly blobs: PayloadFiles;
  readonly credentials: Credentials;
  readonly collections: CollectionFolders;
  readonly leadership = { terms: soleTerm };
  readonly #poolsDir: string;
  readonly #reading: ReadOptions;
  readonly #log: Logger;
  readonly #state: StateDirectory;
  readonly #closing = new AbortController();
  #folders: PoolsDirectory | undefined;
  #opened = false;
  /** Whether a server had used the state directory before this one opened it. */
  #inherited = false;
  #restoreFailed = false;

  constructor({ log, inspect, ...limits }: DirectoryStoreOptions) {
    const { poolsDir, stateDir } = limits;
    this.#reading = { limits, inspect: inspect && cachedInspect(inspect) };
    this.#poolsDir = resolve(poolsDir);
    this.#log = log;
    this.#state = new StateDirectory(stateDir, log);
    this.pools = new PoolRecords(this.#state, this.index, log, (pool) =>
      deleteTokensOf(pool, this),
    );
    this.nodeTokens = new NodeTokenRecords(this.#state, this.index, log, this.pools.damage);
    this.payloads = new PayloadFiles(this.#state);
    this.blobs = new PayloadFiles(this.#state, 'blobs');
    this.collections = new CollectionFolders(this.#state, log);
    this.credentials = new Credentials(this.#state, () => {
      if (this.#inherited) log.warn('new CA made; earlier user data does not trust it');
    });
  }

  async open(signal: AbortSignal): Promise<void> {
    try {
      signal.throwIfAborted();
      const known = await this.#openState();
      const folders = new PoolsDirectory({
        ...this.#reading,
        path: this.#poolsDir,
        log: this.#log,
        except: await stat(this.#state.path),
        onChange: (name, source) => this.pools.setSource(name, source),
      });
      this.#folders = folders;
      await folders.open(known, signal);
      this.#closing.signal.throwIfAborted();
      this.#opened = true;
      this.#warnOfNewTokens(new Set(known));
      // The manifest is restored last, since its absence tells the credentials of a loss.
      keepManifest(this.#state, { poolsDir: this.#poolsDir });
      void this.#repeat(CHECK_EVERY_MS, () => folders.check());
      void this.#repeat(RESYNC_EVERY_MS, () => this.#resync());
    } catch (error) {
      await this.close();
      throw hasCode(error, 'Unavailable') ? this.#state.badSetting(error.message) : error;
    }
  }

  async close(): Promise<void> {
    this.#closing.abort();
    this.#folders?.close();
    if (this.#opened) await this.#restore();
    await this.#state.close();
  }

  /** Only this process makes tokens, so it knows them all unless a record could not be read. */
  sync(): Promise<void> {
    const [damage] = this.pools.damage.size ? this.pools.damage : this.nodeTokens.damage;
    const problem = this.#opened ? (this.#state.unusable ?? damage?.[1]) : 'the store is not open';
    return problem
      ? Promise.reject(new PilotlightError('Unavailable', problem))
      : Promise.resolve();
  }

  async readSources(pool: string | undefined, signal: AbortSignal): Promise<void> {
    await this.#folders?.catchUp(pool, signal);
  }

  /** Gives the names of the stored pools. Writes no file before all are known to be readable. */
  async #openState(): Promise<string[]> {
    const manifest = await readManifest(this.#state);
    const usedBefore = manifest?.poolsDir === this.#poolsDir;
    await checkPoolsDir(this.#poolsDir, this.#state.path, usedBefore);
    await this.#state.open();
    await checkRecordsExist(this.#state);
    const known = await this.pools.load();
    await this.nodeTokens.load();
    this.#inherited =
      manifest !== undefined ||
      (await this.#state.has('records')) ||
      (await this.#state.has(CA_CERT));
    if (usedBefore) return known;
    await writeManifest(this.#state, { poolsDir: this.#poolsDir }).catch((error: unknown) => {
      // A state directory that has been used before can serve even if it is read-only.
      if (!manifest) throw error;
    });
    return known;
  }

  async #resync(): Promise<void> {
    // A directory that was read-only at the start is locked as soon as it can be.
    await this.#state.ensureLocked().catch(() => undefined);
    await this.#restore();
    this.nodeTokens.resync();
    await this.pools.resync();
  }

  /** Never rejects, and logs only the first of a run of failures. */
  async #restore(): Promise<void> {
    if (this.#state.unusable) return;
    try {
      await this.#state.restore();
      this.#restoreFailed = false;
    } catch (error) {
      const cause = messageOf(error);
      if (!this.#restoreFailed) this.#log.error({ cause }, 'deleted state cannot be written yet');
      this.#restoreFailed = true;
    }
  }

  /** A pool that was added while no server ran cannot be told from one whose record was lost. */
  #warnOfNewTokens(stored: Set<string>): void {
    const pools = this.index.pools().flatMap(({ name }) => (stored.has(name) ? [] : name));
    if (this.#inherited && pools.length > 0) {
      this.#log.warn({ pools }, 'pools without a stored record got new tokens');
    }
  }

  async #repeat(everyMs: number, task: () => Promise<void>): Promise<void> {
    const { signal } = this.#closing;
    while (await sleep(everyMs, true, { signal }).catch(() => false)) {
      await task().catch((error: unknown) => {
        this.#log.error({ cause: messageOf(error) }, 'directory check failed');
      });
    }
  }
}

/** The lock makes this process the only server, so its one term lasts until `signal` aborts. */
async function* soleTerm(signal: AbortSignal): AsyncGenerator<AbortSignal> {
  if (signal.aborted) return;
  const ended = once(signal, 'abort');
  yield signal;
  await ended;
}

/** Payloads and node tokens are written only after a pool's record, and no folder is ever removed. */
async function checkRecordsExist(state: StateDirectory): Promise<void> {
  if (await state.has('records')) return;
  if (!(await state.has('payloads')) && !(await state.has('node-tokens'))) return;
  throw state.badSetting(
    'records/ is gone, and with it the tokens of all pools; restore it, or create it empty to ' +
      'mint new tokens, which existing user data does not have',
  );
}

async function checkPoolsDir(path: string, stateDir: string, usedBefore: boolean): Promise<void> {
  const refuse = (cause: string): Error =>
    new PilotlightError('BadSetting', `--pools ${path}: ${cause}`);
  try {
    await (await opendir(path)).close();
  } catch (error) {
    if (usedBefore && hasErrno(error, 'ENOENT')) return;
    throw refuse(causeOf(error));
  }
  const state = await stat(stateDir).catch(() => undefined);
  if (state && isSameFile(state, await stat(path))) throw refuse('must differ from --state-dir');
}
