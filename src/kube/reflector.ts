import { setMaxListeners } from 'node:events';
import type { Logger } from 'pino';
import { messageOf } from '../base/errors.ts';
import { backoffMs } from '../base/retry.ts';
import { pause } from '../base/wait.ts';
import { ApiError, hasStatus } from './errors.ts';
import type { KubeObject } from './objects.ts';
import type { List, Resource, Selector, WatchEvent } from './resource.ts';

const PAGE_TIMEOUT_MS = 15_000;
/** A watch counts as working once it has stayed open this long. */
const STEADY_MS = 500;
const MAX_BACKOFF_MS = 3000;
/** Revocations go unseen meanwhile, so a longer `Retry-After` is cut short. */
const MAX_RETRY_AFTER_MS = 30_000;

export interface ReflectorOptions extends Selector {
  /** The length of one watch. A watch that fails to end on time counts as a dead connection. */
  watchSeconds?: number;
  /** Objects arrive with nothing but their metadata. */
  metadataOnly?: boolean;
  /**
   * Spends one small request between watches on noticing that etcd was restored. Every reflector
   * of the client then lists again, so one of them is enough.
   */
  checksForRestore?: boolean;
  log: Logger;
}

interface Options<T> extends ReflectorOptions {
  keep: (object: T) => boolean;
  onListStart: () => void;
  /** Nothing that was delivered so far can be relied on, until the next list. */
  onRestore: () => void;
  /** The list replaces all that came before. `startedAt` is from `performance.now()`. */
  onList: (list: List<T>, startedAt: number) => void;
  onEvent: (event: WatchEvent<T>) => void;
  onConnected: (connected: boolean) => void;
  signal: AbortSignal;
}

/** Lists and then watches, and lists again after every failure, so that no change is missed. */
export class Reflector<T extends KubeObject> {
  readonly #resource: Resource<T>;
  readonly #options: Options<T>;
  /** Ends the current watch, and is replaced by each list. */
  #interrupt = new AbortController();
  #failures = 0;
  #lost = false;
  #logged = false;

  constructor(resource: Resource<T>, options: Options<T>) {
    this.#resource = resource;
    this.#options = options;
  }

  /** Resolves after the first list. Until then 401, 403 and 404 reject, as waiting rarely helps. */
  async start(): Promise<void> {
    const { log, signal, onConnected } = this.#options;
    for (let failures = 1; ; failures++) {
      try {
        void this.#run(await this.#list());
        onConnected(true);
        return;
      } catch (error) {
        if (signal.aborted || hasStatus(error, 401, 403, 404)) throw error;
        if (failures === 1) log.warn(this.#fields(error), 'waiting for the Kubernetes API');
        await pause(retryMs(failures, error), signal);
      }
    }
  }

  async #run(listed: string): Promise<void> {
    const { signal, checksForRestore } = this.#options;
    const stop = (): void => this.#interrupt.abort();
    setMaxListeners(0, signal);
    signal.addEventListener('abort', stop, { once: true });
    this.#resource.restores.listeners.add(this.#onRestore);
    let resourceVersion: string | undefined = listed;
    while (!signal.aborted) {
      try {
        resourceVersion = await this.#watch(resourceVersion ?? (await this.#list()));
        if (checksForRestore) await this.#resource.checkForRestore({ signal });
      } catch (error) {
        resourceVersion = undefined;
        if (error !== this.#interrupt.signal.reason) await this.#recoverFrom(error);
      }
    }
    this.#resource.restores.listeners.delete(this.#onRestore);
    this.#resource.lostWatches.delete(this);
  }

  readonly #onRestore = (): void => {
    const { log, checksForRestore, onRestore } = this.#options;
    if (this.#interrupt.signal.aborted) return;
    if (checksForRestore) log.warn('resource versions went backwards; reading everything again');
    this.#interrupt.abort();
    onRestore();
  };

  async #list(): Promise<string> {
    const { labelSelector, fieldSelector, signal, metadataOnly, keep, onListStart, onList } =
      this.#options;
    const startedAt = performance.now();
    const options = { labelSelector, fieldSelector, signal, timeoutMs: PAGE_TIMEOUT_MS };
    onListStart();
    const list = metadataOnly
      ? ((await this.#resource.listMetadata(options)) as List<T>)
      : await this.#resource.list(options, keep);
    signal.throwIfAborted();
    this.#interrupt = new AbortController();
    onList(metadataOnly ? { ...list, items: list.items.filter(keep) } : list, startedAt);
    return list.resourceVersion;
  }

  /** Resolves to the version from which the next watch continues. */
  async #watch(resourceVersion: string): Promise<string> {
    const { labelSelector, fieldSelector, metadataOnly, onEvent, watchSeconds } = this.#options;
    const { signal } = this.#interrupt;
    const watch: { steady: boolean; timer?: NodeJS.Timeout } = { steady: false };
    const onOpen = (): void => {
      watch.timer = setTimeout(() => {
        watch.steady = true;
        this.#markWorking();
      }, STEADY_MS);
    };
    try {
      const timeoutSeconds = watchSeconds ?? this.#resource.watchSeconds;
      const query = { labelSelector, fieldSelector, resourceVersion, timeoutSeconds };
      for await (const event of this.#resource.watch({ ...query, metadataOnly, signal, onOpen })) {
        signal.throwIfAborted();
        resourceVersion = event.object.metadata.resourceVersion;
        onEvent(event);
      }
    } finally {
      clearTimeout(watch.timer);
    }
    if (watch.steady) return resourceVersion;
    const detail = 'the server ended the watch at once';
    throw new ApiError(`watch ${this.#resource.kind}`, { reason: 'Closed', detail });
  }

  #markWorking(): void {
    this.#failures = 0;
    if (!this.#lost) return;
    this.#lost = false;
    this.#options.onConnected(true);
    this.#resource.lostWatches.delete(this);
    if (this.#logged) this.#options.log.info({ kind: this.#resource.kind }, 'watch restored');
  }

  async #recoverFrom(error: unknown): Promise<void> {
    const { signal } = this.#options;
    this.#failures++;
    // One 410 is routine: the server no longer has the history since our version.
    if (signal.aborted || (this.#failures === 1 && hasStatus(error, 410))) return;
    if (!this.#lost) this.#markLost(error);
    await pause(retryMs(this.#failures, error), signal);
  }

  /** An outage is logged once, however many watches it ends. Each 403 or 404 is logged too. */
  #markLost(error: unknown): void {
    const { lostWatches } = this.#resource;
    const refused = hasStatus(error, 403, 404);
    this.#lost = true;
    this.#logged = refused || lostWatches.size === 0;
    if (!refused) lostWatches.add(this);
    this.#options.onConnected(false);
    if (this.#logged) this.#options.log.warn(this.#fields(error), 'watch lost');
  }

  #fields(error: unknown): object {
    return { kind: this.#resource.kind, cause: messageOf(error) };
  }
}

/** The wait doubles from a quarter of a second, unless the server asked for a longer one. */
function retryMs(failures: number, error: unknown): number {
  const askedMs = error instanceof ApiError ? (error.retryAfterMs ?? 0) : 0;
  const backoff = backoffMs(failures, MAX_BACKOFF_MS * 4) / 4;
  return Math.max(backoff, Math.min(askedMs, MAX_RETRY_AFTER_MS));
}
