import type { Logger } from 'pino';
import { messageOf } from '../base/errors.ts';
import { backoffMs } from '../base/retry.ts';
import { pause } from '../base/wait.ts';
import { ApiError, hasStatus } from './errors.ts';
import type { KubeObject } from './objects.ts';
import type { List, Resource, Selector, WatchEvent } from './resource.ts';

/** A connection that has gone silent is noticed when its watch fails to end on time. */
const WATCH_SECONDS = 20;
const PAGE_TIMEOUT_MS = 15_000;
/** A watch counts as working once it has stayed open this long. */
const STEADY_MS = 500;
const MAX_BACKOFF_MS = 3000;

export interface ListWatchOptions<T> extends Selector {
  /** Thins out each page of a list as it arrives. */
  keep: (object: T) => boolean;
  /** Replaces all that came before. `startedAt` is by `performance.now()`. */
  onList: (list: List<T>, startedAt: number) => void;
  onEvent: (event: WatchEvent<T>) => void;
  onConnected: (connected: boolean) => void;
  watchSeconds?: number;
  log: Logger;
  signal: AbortSignal;
}

/**
 * Lists and then watches until `signal` aborts, and lists again after every failure, so that
 * nothing stays missed. Resolves after the first list. Until then 401, 403 and 404 reject and end
 * it, since waiting is unlikely to cure them.
 */
export async function listAndWatch<T extends KubeObject>(
  resource: Resource<T>,
  options: ListWatchOptions<T>,
): Promise<void> {
  const follower = new Follower(resource, options);
  void follower.run(await follower.firstList());
}

class Follower<T extends KubeObject> {
  readonly #resource: Resource<T>;
  readonly #options: ListWatchOptions<T>;
  readonly #request: Selector & { signal: AbortSignal };
  #failures = 0;
  #lost = false;
  #logged = false;

  constructor(resource: Resource<T>, options: ListWatchOptions<T>) {
    const { labelSelector, fieldSelector, signal } = options;
    this.#resource = resource;
    this.#options = options;
    this.#request = { labelSelector, fieldSelector, signal };
  }

  async firstList(): Promise<string> {
    const { log, signal, onConnected } = this.#options;
    for (let failures = 1; ; failures++) {
      try {
        const resourceVersion = await this.#list();
        onConnected(true);
        return resourceVersion;
      } catch (error) {
        if (signal.aborted || hasStatus(error, 401, 403, 404)) throw error;
        if (failures === 1) log.warn(this.#fields(error), 'waiting for the Kubernetes API');
        await pause(retryMs(failures), signal);
      }
    }
  }

  async run(listed: string): Promise<void> {
    const { signal } = this.#options;
    let resourceVersion: string | undefined = listed;
    while (!signal.aborted) {
      try {
        resourceVersion = await this.#watch(resourceVersion ?? (await this.#list()));
      } catch (error) {
        resourceVersion = undefined;
        await this.#recoverFrom(error);
      }
    }
    this.#resource.lostWatches.delete(this);
  }

  async #list(): Promise<string> {
    const { keep, onList } = this.#options;
    const startedAt = performance.now();
    const list: List<T> = { items: [], resourceVersion: '' };
    for await (const page of this.#resource.pages({
      ...this.#request,
      timeoutMs: PAGE_TIMEOUT_MS,
    })) {
      list.items.push(...page.items.filter(keep));
      list.resourceVersion = page.resourceVersion;
    }
    onList(list, startedAt);
    return list.resourceVersion;
  }

  /** Resolves to the version from which the next watch goes on. */
  async #watch(resourceVersion: string): Promise<string> {
    const { onEvent, watchSeconds: timeoutSeconds = WATCH_SECONDS } = this.#options;
    const watch: { steady: boolean; timer?: NodeJS.Timeout } = { steady: false };
    const onOpen = (): void => {
      watch.timer = setTimeout(() => {
        watch.steady = true;
        this.#working();
      }, STEADY_MS);
    };
    try {
      const options = { ...this.#request, resourceVersion, timeoutSeconds, onOpen };
      for await (const event of this.#resource.watch(options)) {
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

  #working(): void {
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
    if (!this.#lost) this.#lose(error);
    await pause(retryMs(this.#failures), signal);
  }

  /** An outage takes one log line, however many watches it cuts. A refusal takes its own. */
  #lose(error: unknown): void {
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

/** Doubles from a quarter of a second. */
function retryMs(failures: number): number {
  return backoffMs(failures, MAX_BACKOFF_MS * 4) / 4;
}
