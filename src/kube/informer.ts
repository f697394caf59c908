import type { Logger } from 'pino';
import { messageOf } from '../base/errors.ts';
import { listAndWatch } from './list-watch.ts';
import { isNewer, type KubeObject, type Version } from './objects.ts';
import type { List, Resource, Selector, WatchEvent } from './resource.ts';

/** Far longer than a watch can lag, or a list can take, without being given up. */
const REMEMBER_RETRACTED_MS = 10 * 60_000;

export interface InformerOptions<T> extends Selector {
  /** Objects that this refuses count as absent. */
  keep?: (object: T) => boolean;
  /**
   * Called once for each new version, and with undefined for a removal. An object that was
   * deleted and made again always comes as a removal first.
   */
  onChange: (name: string, object: T | undefined) => void;
  /** The length of one watch, and so roughly the time it takes to notice a silent connection. */
  watchSeconds?: number;
  log: Logger;
}

/**
 * A view of the objects of one kind that only moves forward, fed by a list-and-watch and by what
 * the caller learns first hand. It holds their versions; the caller keeps what else it needs.
 */
export class Informer<T extends KubeObject> {
  readonly #resource: Resource<T>;
  readonly #options: InformerOptions<T>;
  readonly #versions = new Map<string, Version>();
  /** Every change up to this version is in the view. */
  #reached = '';
  /** By name, what was offered that the watch has yet to reach. */
  readonly #ahead = new Map<string, { resourceVersion: string; at: number }>();
  /** By uid, when the caller said that it was deleted. */
  readonly #retracted = new Map<string, number>();
  #connected = false;

  constructor(resource: Resource<T>, options: InformerOptions<T>) {
    this.#resource = resource;
    this.#options = options;
  }

  /** False before the first list, and while the view may be falling behind. */
  get connected(): boolean {
    return this.#connected;
  }

  /**
   * Resolves after the first full list, and follows until `signal` aborts. Waits for an API server
   * that is away, but rejects at once on 401, 403 and 404.
   */
  start(signal: AbortSignal): Promise<void> {
    const { labelSelector, fieldSelector, watchSeconds, log } = this.#options;
    return listAndWatch(this.#resource, {
      labelSelector,
      fieldSelector,
      watchSeconds,
      log,
      signal,
      keep: (object) => this.#keeps(object),
      onList: (list, startedAt) => this.#applyList(list, startedAt),
      onEvent: (event) => this.#applyEvent(event),
      onConnected: (connected) => (this.#connected = connected),
    });
  }

  version(name: string): Version | undefined {
    return this.#versions.get(name);
  }

  names(): string[] {
    return [...this.#versions.keys()];
  }

  /**
   * Takes in an object that the caller has just written or read, unless the view is newer. Only
   * `keep` is applied to it, not the selectors.
   */
  offer(object: T): void {
    const { name, resourceVersion } = object.metadata;
    if (!isNewer(resourceVersion, this.#ahead.get(name)?.resourceVersion ?? this.#reached)) return;
    this.#ahead.set(name, { resourceVersion, at: performance.now() });
    this.#set(name, this.#keeps(object) ? object : undefined);
  }

  /** Takes in that the object with this uid is gone. Another under the same name stays. */
  retract(name: string, uid: string): void {
    this.#retracted.set(uid, performance.now());
    if (this.#versions.get(name)?.uid === uid) this.#set(name, undefined);
  }

  #applyList({ items, resourceVersion }: List<T>, startedAt: number): void {
    // A list overrules all that was known before it began, even if a restored backup has taken
    // the versions back.
    for (const [name, { at }] of this.#ahead) if (at < startedAt) this.#ahead.delete(name);
    this.#advance(resourceVersion, startedAt);
    const listed = new Map(items.map((object) => [object.metadata.name, object]));
    for (const name of this.names()) {
      if (!listed.has(name) && !this.#ahead.has(name)) this.#set(name, undefined);
    }
    for (const [name, object] of listed) if (!this.#ahead.has(name)) this.#set(name, object);
  }

  #applyEvent({ type, object }: WatchEvent<T>): void {
    const { name, resourceVersion } = object.metadata;
    this.#advance(resourceVersion, performance.now() - REMEMBER_RETRACTED_MS);
    if (type === 'BOOKMARK' || this.#ahead.has(name)) return;
    this.#set(name, type !== 'DELETED' && this.#keeps(object) ? object : undefined);
  }

  #advance(reached: string, forgetRetractedBefore: number): void {
    this.#reached = reached;
    for (const [name, { resourceVersion }] of this.#ahead) {
      if (!isNewer(resourceVersion, reached)) this.#ahead.delete(name);
    }
    for (const [uid, at] of this.#retracted) {
      if (at >= forgetRetractedBefore) break;
      this.#retracted.delete(uid);
    }
  }

  #set(name: string, found: T | undefined): void {
    const object = found && !this.#retracted.has(found.metadata.uid) ? found : undefined;
    const held = this.#versions.get(name);
    if (held && held.uid !== object?.metadata.uid) {
      this.#versions.delete(name);
      this.#guard(name, () => this.#options.onChange(name, undefined));
    }
    if (object && this.#versions.get(name)?.resourceVersion !== object.metadata.resourceVersion) {
      const { uid, resourceVersion } = object.metadata;
      this.#versions.set(name, { uid, resourceVersion });
      this.#guard(name, () => this.#options.onChange(name, object));
    }
  }

  #keeps(object: T): boolean {
    return this.#guard(object.metadata.name, () => this.#options.keep?.(object) ?? true) ?? false;
  }

  /** One object that a handler cannot take must not hide the others. */
  #guard<Result>(name: string, handler: () => Result): Result | undefined {
    try {
      return handler();
    } catch (error) {
      const fields = { kind: this.#resource.kind, object: name, cause: messageOf(error) };
      this.#options.log.error(fields, 'could not take in a changed object');
      return undefined;
    }
  }
}
