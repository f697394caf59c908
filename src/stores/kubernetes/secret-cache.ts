import { setTimeout as sleep } from 'node:timers/promises';
import type { Logger } from 'pino';
import { inBatches } from '../../base/batches.ts';
import { KeyedMutex } from '../../base/keyed-mutex.ts';
import { hasStatus, ignoreStatus } from '../../kube/errors.ts';
import { Informer } from '../../kube/informer.ts';
import { isNewer } from '../../kube/objects.ts';
import type { Resource } from '../../kube/resource.ts';
import { type Edits, KIND_LABEL, type Metadata, patchFor, type Secret } from './secret.ts';

const WITHOUT_PAYLOADS = `${KIND_LABEL}!=payload`;
const NAME = /^[a-z0-9][a-z0-9.-]{0,252}$/;

const COMPARE_EVERY_MS = 1000;
/** A node waits for the comparison, and is better off with an early 503. */
const COMPARE_TIMEOUT_MS = 3000;
/** Each lost race is another writer's success, so this many can race. */
const MAX_RACES = 50;
const RACE_JITTER_MS = 20;

export interface SecretCacheOptions {
  keep: (metadata: Metadata) => boolean;
  onChange: (name: string, secret: Secret | undefined) => void;
  log: Logger;
}

/** The Secrets that concern us, in memory, and the writes that keep that memory current. */
export class SecretCache {
  readonly #api: Resource<Secret>;
  readonly #keep: SecretCacheOptions['keep'];
  readonly #mirror: Informer<Secret>;
  readonly #secrets = new Map<string, Secret>();
  readonly #mutex = new KeyedMutex();
  #nextComparison: Promise<void> | undefined;
  #comparedAt = -Infinity;

  constructor(api: Resource<Secret>, { keep, onChange, log }: SecretCacheOptions) {
    this.#api = api;
    this.#keep = (metadata) => !metadata.deletionTimestamp && keep(metadata);
    this.#mirror = new Informer(api, {
      labelSelector: WITHOUT_PAYLOADS,
      keep: ({ metadata }) => this.#keep(metadata),
      onChange: (name, secret) => {
        delete secret?.metadata.managedFields;
        if (secret) this.#secrets.set(name, secret);
        else this.#secrets.delete(name);
        onChange(name, secret);
      },
      log,
    });
  }

  get connected(): boolean {
    return this.#mirror.connected;
  }

  /** Resolves after the first full read, and follows until `signal` aborts. */
  start(signal: AbortSignal): Promise<void> {
    return this.#mirror.start(signal);
  }

  /** Resolves when the writes begun so far have ended. */
  settled(): Promise<void> {
    return this.#mutex.idle();
  }

  /** From memory, which may be behind. */
  get(name: string): Secret | undefined {
    return this.#secrets.get(name);
  }

  /** Asks the API server. What it gives is the version in memory, so it may be newer still. */
  async read(name: string): Promise<Secret | undefined> {
    if (!NAME.test(name)) return undefined;
    const held = this.#mirror.version(name);
    const secret = await this.#api.get(name);
    if (secret) this.#mirror.offer(secret);
    else if (held) this.#mirror.retract(name, held.uid);
    return secret && this.get(name);
  }

  /**
   * Runs `step` on a fresh read, and again whenever its write loses a race. The steps of one
   * process on one Secret take turns.
   */
  transact<T>(name: string, step: (secret: Secret | undefined) => Promise<T>): Promise<T> {
    return this.#mutex.runExclusive(name, async () => {
      for (let races = 1; ; races++) {
        try {
          return await step(await this.read(name));
        } catch (error) {
          if (!hasStatus(error, 404, 409) || races === MAX_RACES) throw error;
          await sleep(Math.random() * RACE_JITTER_MS);
        }
      }
    });
  }

  /** Resolves to undefined if the name is taken. */
  async create(secret: object): Promise<Secret | undefined> {
    const created = await this.#api.create(secret).catch(ignoreStatus(409));
    if (created) this.#mirror.offer(created);
    return created;
  }

  /** For a step of `transact`. Resolves to what was written: undefined if there was no need. */
  async edit(secret: Secret, edits: Edits): Promise<Secret | undefined> {
    const patch = patchFor(secret, edits);
    const written = patch && (await this.#api.patch(secret.metadata.name, patch));
    if (written) this.#mirror.offer(written);
    return written;
  }

  /** For a step of `transact`. */
  async delete({ metadata: { name, uid, resourceVersion } }: Secret): Promise<void> {
    await this.#api.delete(name, { uid, resourceVersion });
    this.#mirror.retract(name, uid);
  }

  /** Resolves once memory is no older than this call. Callers share one list a second. */
  catchUp(): Promise<void> {
    this.#nextComparison ??= this.#compareWhenDue();
    return this.#nextComparison;
  }

  async #compareWhenDue(): Promise<void> {
    await sleep(Math.max(0, this.#comparedAt + COMPARE_EVERY_MS - performance.now()));
    // Whoever calls from here on needs a list that begins later than this one.
    this.#nextComparison = undefined;
    this.#comparedAt = performance.now();

    const held = this.#mirror.names();
    const { items } = await this.#api.listMetadata({
      labelSelector: WITHOUT_PAYLOADS,
      timeoutMs: COMPARE_TIMEOUT_MS,
    });
    const listed = new Map(
      items
        .filter((item) => this.#keep(item.metadata))
        .map(({ metadata }) => [metadata.name, metadata]),
    );
    await inBatches(new Set([...held, ...listed.keys()]), async (name) => {
      const [ours, theirs] = [this.#mirror.version(name), listed.get(name)];
      const current =
        ours && theirs ? !isNewer(theirs.resourceVersion, ours.resourceVersion) : !ours && !theirs;
      if (!current) await this.read(name);
    });
  }
}
