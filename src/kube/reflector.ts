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
  watchSeconds?: number | (() => number);
  /** Objects arrive with nothing but their metadata. */
  metadataOnly?: boolean;
  /**
   * Spends one small request between watches on noticing that etcd was restored. Every reflector
   * of the client then lists again, so one of them is enough.
   */
  checksForRestore?: boolean;
  /** Takes each 400, 403 and 404, which are then not logged. */
  onRefused?: (error: ApiError) => void;
  /** Chooses the wait after a failure. For undefined, the reflector chooses it. */
  retryMs?: (failures: number, error: unknown) => number | undefined;
  log: Logger;
}

interface Options<T> extends ReflectorOptions {
  /** Each list is empty, so that its cost does not depend on how many objects exist. */
  changesOnly?: boolean;
  /** The watch shares an HTTP/2 connection with other watches, where that is possible. */
  multiplexed?: boolean;
  keep?: (object: T) => boolean;
  onListStart?: () => void;
  /** Nothing that was delivered so far can be relied on, until the next list. */
  onRestore?: () => void;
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
        await pause(defaultRetryMs(failures, error), signal);
      }
    }
  }

  /** Resolves after the first try, and keeps trying whatever the failure. */
  async startInBackground(): Promise<void> {
    try {
      void this.#run(await this.#list());
      this.#options.onConnected(true);
    } catch (error) {
      void this.#recoverFrom(error).then(() => this.#run(undefined));
    }
  }

  async #run(listed: string | undefined): Promise<void> {
    const { signal, checksForRestore } = this.#options;
    const stop = (): void => this.#interrupt.abort();
    setMaxListeners(0, signal);
    signal.addEventListener('abort', stop, { once: true });
    this.#resource.restores.listeners.add(this.#onRestore);
    let resourceVersion = listed;
    while (!signal.aborted) {
      try {
        resourceVersion = await this.#watch(resourceVersion ?? (await this.#list()));
        if (checksForRestore) await this.#resource.currentVersion({ signal });
      } catch (error) {
        resourceVersion = undefined;
        if (error !== this.#interrupt.signal.reason) await this.#recoverFrom(error);
      }
    }
    signal.removeEventListener('abort', stop);
    this.#resource.restores.listeners.delete(this.#onRestore);
    this.#resource.lostWatches.delete(this);
  }

  readonly #onRestore = (): void => {
    const { log, checksForRestore, onRestore } = this.#options;
    if (this.#interrupt.signal.aborted) return;
    if (checksForRestore) log.warn('resource versions went backwards; reading everything again');
    this.#interrupt.abort();
    onRestore?.();
  };

  async #list(): Promise<string> {
    const { signal, onListStart, onList } = this.#options;
    const startedAt = performance.now();
    onListStart?.();
    const list = await this.#fetchList();
    signal.throwIfAborted();
    this.#interrupt = new AbortController();
    onList(list, startedAt);
    return list.resourceVersion;
  }

  async #fetchList(): Promise<List<T>> {
    const { labelSelector, fieldSelector, signal, changesOnly, metadataOnly, keep } = this.#options;
    const options = { labelSelector, fieldSelector, signal, timeoutMs: PAGE_TIMEOUT_MS };
    const resource = this.#resource;
    if (changesOnly) return { items: [], resourceVersion: await resource.currentVersion(options) };
    if (!metadataOnly) return resource.list(options, keep);
    const list = (await resource.listMetadata(options)) as List<T>;
    return { ...list, items: list.items.filter(keep ?? Boolean) };
  }

  /** Resolves to the version from which the next watch continues. */
  async #watch(resourceVersion: string): Promise<string> {
    const { labelSelector, fieldSelector, metadataOnly, multiplexed } = this.#options;
    const { onEvent, watchSeconds } = this.#options;
    const { signal } = this.#interrupt;
    const watch: { steady: boolean; timer?: NodeJS.Timeout } = { steady: false };
    const onOpen = (): void => {
      watch.timer = setTimeout(() => {
        watch.steady = true;
        this.#markWorking();
      }, STEADY_MS);
    };
    try {
      const seconds = typeof watchSeconds === 'function' ? watchSeconds() : watchSeconds;
      const timeoutSeconds = seconds ?? this.#resource.watchSeconds;
      const query = { labelSelector, fieldSelector, resourceVersion, timeoutSeconds };
      const options = { ...query, metadataOnly, multiplexed, signal, onOpen };
      for await (const event of this.#resource.watch(options)) {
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
    const { signal, onRefused, retryMs = defaultRetryMs } = this.#options;
    this.#failures++;
    // One 410 is routine: the server no longer has the history since our version.
    if (signal.aborted || (this.#failures === 1 && hasStatus(error, 410))) return;
    if (!this.#lost) this.#markLost(error);
    if (isRefusal(error)) onRefused?.(error);
    await pause(retryMs(this.#failures, error) ?? defaultRetryMs(this.#failures, error), signal);
  }

  /** An outage is logged once, however many watches it ends. Each refusal is logged too. */
  #markLost(error: unknown): void {
    const { lostWatches } = this.#resource;
    const refused = isRefusal(error);
    this.#lost = true;
    this.#logged = refused ? !this.#options.onRefused : lostWatches.size === 0;
    if (!refused) lostWatches.add(this);
    this.#options.onConnected(false);
    if (this.#logged) this.#options.log.warn(this.#fields(error), 'watch lost');
  }

  #fields(error: unknown): object {
    return { kind: this.#resource.kind, cause: messageOf(error) };
  }
}

/** Whether the API server has answered that this list or watch is wrong, or not allowed. */
export function isRefusal(error: unknown): error is ApiError {
  return hasStatus(error, 400, 403, 404);
}

/** The wait doubles from a quarter of a second, unless the server asked for a longer one. */
function defaultRetryMs(failures: number, error: unknown): number {
  const askedMs = error instanceof ApiError ? (error.retryAfterMs ?? 0) : 0;
  const backoff = backoffMs(failures, MAX_BACKOFF_MS * 4) / 4;
  return Math.max(backoff, Math.min(askedMs, MAX_RETRY_AFTER_MS));
}
