import { setTimeout as sleep } from 'node:timers/promises';
import type { Logger } from 'pino';
import { KeyedMutex } from '../../base/keyed-mutex.ts';
import { hasStatus, ignoreStatus } from '../../kube/errors.ts';
import { Informer } from '../../kube/informer.ts';
import type { Resource } from '../../kube/resource.ts';
import { SecretSync, WITHOUT_PAYLOADS } from './secret-sync.ts';
import { type Edits, type Metadata, patchFor, type Secret } from './secret.ts';

const NAME = /^[a-z0-9][a-z0-9.-]{0,252}$/;

/** What a Secret without data weighs in a list, roughly. */
const METADATA_BYTES = 1024;
/** Each conflict means that another writer succeeded, so this many writers can compete. */
const MAX_CONFLICTS = 50;
const CONFLICT_JITTER_MS = 20;

export interface SecretCacheOptions {
  keep: (metadata: Metadata) => boolean;
  onChange: (name: string, secret: Secret | undefined) => void;
  log: Logger;
}

/** A write-through cache of the Secrets that `keep` selects, kept current by a watch. */
export class SecretCache {
  readonly #api: Resource<Secret>;
  readonly #keep: SecretCacheOptions['keep'];
  readonly #informer: Informer<Secret>;
  readonly #secrets = new Map<string, Secret>();
  readonly #mutex = new KeyedMutex();
  readonly #sync: SecretSync;

  constructor(api: Resource<Secret>, { keep, onChange, log }: SecretCacheOptions) {
    this.#api = api;
    this.#keep = (metadata) => !metadata.deletionTimestamp && keep(metadata);
    this.#informer = new Informer(api, {
      labelSelector: WITHOUT_PAYLOADS,
      keep: ({ metadata }) => this.#keep(metadata),
      sizeOf: ({ data = {} }) =>
        Object.values(data).reduce(
          (sum, value) => sum + Buffer.byteLength(value || '', 'base64'),
          METADATA_BYTES,
        ),
      checksForRestore: true,
      onChange: (name, secret) => {
        delete secret?.metadata.managedFields;
        if (secret) this.#secrets.set(name, secret);
        else this.#secrets.delete(name);
        onChange(name, secret);
      },
      log,
    });
    this.#sync = new SecretSync({
      api,
      informer: this.#informer,
      keep: this.#keep,
      read: (name) => this.read(name),
    });
  }

  get connected(): boolean {
    return this.#informer.connected;
  }

  /** Resolves after the first full read, and watches until `signal` aborts. */
  start(signal: AbortSignal): Promise<void> {
    return this.#informer.start(signal);
  }

  /** Resolves when the writes begun so far have ended. */
  settled(): Promise<void> {
    return this.#mutex.idle();
  }

  /** Reads from the cache, which may be behind. */
  get(name: string): Secret | undefined {
    return this.#secrets.get(name);
  }

  /** Reads from the API server, and returns the cached version, which may be newer still. */
  async read(name: string): Promise<Secret | undefined> {
    if (!NAME.test(name)) return undefined;
    const held = this.#informer.version(name);
    const secret = await this.#api.get(name);
    if (secret) this.#informer.offer(secret);
    else if (held) this.#informer.retract(name, held.uid);
    return secret && this.get(name);
  }

  /**
   * Runs `step` on a fresh read, and again whenever its write conflicts. Within one process, the
   * steps for one Secret run one at a time.
   */
  transact<T>(name: string, step: (secret: Secret | undefined) => Promise<T>): Promise<T> {
    return this.#mutex.runExclusive(name, async () => {
      for (let conflicts = 1; ; conflicts++) {
        try {
          return await step(await this.read(name));
        } catch (error) {
          if (!hasStatus(error, 404, 409) || conflicts === MAX_CONFLICTS) throw error;
          await sleep(Math.random() * CONFLICT_JITTER_MS);
        }
      }
    });
  }

  /** Resolves to undefined if the name is taken. */
  async create(secret: object): Promise<Secret | undefined> {
    const created = await this.#api.create(secret).catch(ignoreStatus(409));
    if (created) this.#informer.offer(created);
    return created;
  }

  /** Call this inside `transact`. Resolves to what was written, or undefined if nothing changed. */
  async edit(secret: Secret, edits: Edits): Promise<Secret | undefined> {
    const patch = patchFor(secret, edits);
    const written = patch && (await this.#api.patch(secret.metadata.name, patch));
    if (written) this.#informer.offer(written);
    return written;
  }

  /** Call this inside `transact`. */
  async delete({ metadata: { name, uid, resourceVersion } }: Secret): Promise<void> {
    await this.#api.delete(name, { uid, resourceVersion });
    this.#informer.retract(name, uid);
  }

  /** Resolves once the cache is no older than this call. */
  sync(): Promise<void> {
    return this.#sync.run();
  }
}
