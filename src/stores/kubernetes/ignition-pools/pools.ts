import type { Logger } from 'pino';
import { inBatches } from '../../../base/batches.ts';
import { messageOf } from '../../../base/errors.ts';
import { KeyedMutex } from '../../../base/keyed-mutex.ts';
import { addUntilAborted } from '../../../base/listeners.ts';
import { pause } from '../../../base/wait.ts';
import { WorkQueue } from '../../../base/work-queue.ts';
import type { KubeClient } from '../../../kube/client.ts';
import type { EventRecorder } from '../../../kube/events.ts';
import { addressOfPool } from '../../../pools/ignition-pool/name.ts';
import { parseSpec } from '../../../pools/ignition-pool/spec.ts';
import type { InputReader, InputReaderOptions, Inputs } from './inputs.ts';
import { ObjectWatches, REQUEST_INTERVAL_SECONDS } from './object-watches.ts';
import { generationOf, type Problem } from './object.ts';
import { PoolWatch } from './pool-watch.ts';
import { type Definition, IgnitionPoolRecords, type RecordsOptions } from './records.ts';

/** Pools serve from their records without the list, so the start waits no longer for it. */
const FIRST_LIST_TIMEOUT_MS = 5000;
const READ_CONCURRENCY = 8;
export const MAX_RETRY_MS = 30_000;

const MISSING: Definition = { source: { kind: 'missing', renderer: 'merge' } };
const UNREAD: Definition = { source: { kind: 'unread' } };

export interface IgnitionPoolSettings extends Pick<InputReaderOptions, 'ownSecrets' | 'inspect'> {
  namespaceSelector?: string | undefined;
}

export interface IgnitionPoolsOptions
  extends IgnitionPoolSettings, Omit<RecordsOptions, 'definitionOf'> {
  client: KubeClient;
  events: EventRecorder;
  log: Logger;
}

/** Joins each IgnitionPool with its record, and keeps its source current. Every replica runs this. */
export class IgnitionPools {
  readonly options: IgnitionPoolsOptions;
  readonly records: IgnitionPoolRecords;
  readonly objects: PoolWatch;
  readonly watches: ObjectWatches;
  readonly #inputs = new Map<string, Inputs>();
  /** The pools whose first record could not be written. */
  readonly #unstored = new Set<string>();
  readonly #queue: WorkQueue;
  readonly #mutex = new KeyedMutex();
  readonly #listeners = new Set<(name: string) => void>();
  #reader: Promise<InputReader> | undefined;

  constructor(options: IgnitionPoolsOptions) {
    const { client, log, closing } = options;
    this.options = options;
    this.records = new IgnitionPoolRecords({
      ...options,
      definitionOf: (name) => this.#definitionOf(name),
    });
    this.objects = new PoolWatch({
      ...options,
      onChange: (name) => this.#observe(name),
      onStatusChange: (name) => this.#notify(name),
      onListed: () => this.records.names().forEach((name) => this.records.updateIndex(name)),
    });
    const namespaceCount = (): number => this.objects.selectedNamespaces().length;
    this.watches = new ObjectWatches(client, log, closing, namespaceCount);
    this.#queue = new WorkQueue(closing, (name) => this.namespaceOf(name));
  }

  async open(): Promise<void> {
    const { index, log, closing } = this.options;
    await this.records.open();
    // A pool needs a new record if its own is deleted, or if a token Secret gives up its name.
    index.subscribe((name) => {
      if (!index.pool(name) && this.objects.get(name)) this.#queue.add(name);
    }, closing);
    const onFirstFailure = (pool: string, error: unknown): void =>
      log.warn({ pool, cause: messageOf(error) }, 'IgnitionPool not read; retrying');
    const policy = { concurrency: READ_CONCURRENCY, maxDelayMs: MAX_RETRY_MS, onFirstFailure };
    void this.#queue.reconcile(policy, (name) => this.#read(name));
    await Promise.race([this.objects.start(closing), pause(FIRST_LIST_TIMEOUT_MS, closing)]);
  }

  /** Names every pool that is selected or has a record. */
  names(): string[] {
    return [...new Set([...this.objects.names(), ...this.records.names()])];
  }

  namespaceOf(name: string): string {
    return addressOfPool(name, this.options.client.namespace).namespace;
  }

  /** Gives undefined until the newest generation of the pool has been read. */
  inputs(name: string): Inputs | undefined {
    const [object, inputs] = [this.objects.get(name), this.#inputs.get(name)];
    return object && inputs?.generation === generationOf(object) ? inputs : undefined;
  }

  /** Whether a token Secret had the pool's name first. */
  isNameTaken(name: string): boolean {
    return !this.records.has(name) && this.options.index.pool(name) !== undefined;
  }

  /** Says that a pool has no record. The cause is only logged, as it is about another namespace. */
  storeProblem(name: string): Problem | undefined {
    const message = "The server cannot store the pool's tokens; its log says why";
    return this.#unstored.has(name) ? { reason: 'NotStored', message } : undefined;
  }

  /** Calls `listener` when a pool's object or inputs have changed, until `signal` aborts. */
  subscribe(listener: (name: string) => void, signal: AbortSignal): void {
    addUntilAborted(this.#listeners, listener, signal);
  }

  /** Resolves once the source of one pool, or of every wanted pool, is no older than this call. */
  async readSources(
    name: string | undefined,
    isWanted: (pool: string) => boolean = () => true,
  ): Promise<void> {
    if (name !== undefined) return this.isNameTaken(name) ? undefined : this.#read(name);
    const names = new Set([...(await this.objects.listNames()), ...this.objects.names()]);
    await inBatches([...names].filter(isWanted), (one) => this.#read(one));
  }

  #observe(name: string): void {
    this.#queue.add(name);
    // The read may find the inputs unchanged, as for a namespace that is selected again.
    this.records.updateIndex(name);
    this.#notify(name);
  }

  #read(name: string): Promise<void> {
    return this.#mutex.runExclusive(name, async () => {
      const before = this.#inputs.get(name);
      const inputs = await (await this.#loadReader()).read(name, before);
      if (inputs) this.#inputs.set(name, inputs);
      else this.#inputs.delete(name);
      if (inputs !== before) {
        this.records.updateIndex(name);
        this.#notify(name);
      }
      // No watch reports that a right has been granted.
      if (inputs?.problem?.reason === 'Forbidden') this.#queue.addAfter(name, this.#pollMs);
      if (inputs && !this.options.index.pool(name)) await this.#createRecord(name);
      this.#unstored.delete(name);
    });
  }

  async #createRecord(name: string): Promise<void> {
    await this.records.create(name).catch((error: unknown) => {
      this.#unstored.add(name);
      this.#notify(name);
      throw error;
    });
  }

  /** Forbidden pools are read again less often as there are more pools, to bound the requests. */
  get #pollMs(): number {
    return Math.max(MAX_RETRY_MS, this.#inputs.size * REQUEST_INTERVAL_SECONDS * 1000);
  }

  #loadReader(): Promise<InputReader> {
    const { objects: pools, watches } = this;
    const onChange = (name: string): void => this.#queue.add(name);
    this.#reader ??= import('./inputs.ts').then(
      ({ InputReader }) => new InputReader({ ...this.options, pools, watches, onChange }),
    );
    return this.#reader;
  }

  /** The source of an earlier generation stands until the newest has been read. */
  #definitionOf(name: string): Definition {
    const object = this.objects.get(name);
    if (!object) return this.objects.isComplete ? MISSING : UNREAD;
    const { spec } = parseSpec(object.spec);
    const inputs = this.#inputs.get(name);
    const isSameObject = inputs?.generation.startsWith(object.metadata.uid);
    return {
      source: inputs && isSameObject ? inputs.source : { kind: 'unread', checkIn: spec?.checkIn },
      rotateEveryMs: spec ? spec.rotateEveryMs : 0,
      userDataSecret: spec ? spec.userDataSecret : object.status?.userDataSecret,
    };
  }

  #notify(name: string): void {
    for (const listener of this.#listeners) listener(name);
  }
}
