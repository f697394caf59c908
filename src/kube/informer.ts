import { EventEmitter, once } from 'node:events';
import { messageOf } from '../base/errors.ts';
import { Deadline } from './deadline.ts';
import { isNewer, type KubeObject, type Version } from './objects.ts';
import { Reflector, type ReflectorOptions } from './reflector.ts';
import type { List, Resource, WatchEvent } from './resource.ts';

/** How long a deleted uid is remembered: far longer than a watch can lag or a list can take. */
const REMEMBER_RETRACTED_MS = 10 * 60_000;

export interface InformerOptions<T> extends ReflectorOptions {
  /** An object for which this returns false counts as absent. */
  keep?: (object: T) => boolean;
  /** Gives the name by which an object is tracked, where `metadata.name` is not unique. */
  nameOf?: (object: T) => string;
  /** Called after each list has been applied. */
  onListed?: () => void;
  /** Called when the watch begins to work, or stops. */
  onConnected?: (connected: boolean) => void;
  /** Measures an object for `totalSize`. */
  sizeOf?: (object: T) => number;
  /**
   * Called once for each new version, and with undefined for a removal. An object that was
   * deleted and created again is always reported as a removal first.
   */
  onChange: (name: string, object: T | undefined) => void;
}

/**
 * Tracks the objects of one kind, from a list-and-watch and from the caller's own reads and writes.
 * It never goes back to an older version. It holds versions only; the caller keeps the objects.
 */
export class Informer<T extends KubeObject> {
  readonly #resource: Resource<T>;
  readonly #options: InformerOptions<T>;
  readonly #versions = new Map<string, Version>();
  /** Every change up to this version has been applied. */
  #reached = '';
  /** The offered versions that the watch has yet to reach, by name. */
  readonly #ahead = new Map<string, { resourceVersion: string; at: number }>();
  /** When the caller reported each object as deleted, by uid. */
  readonly #retracted = new Map<string, number>();
  readonly #sizes = new Map<string, number>();
  readonly #progress = new EventEmitter().setMaxListeners(0);
  #connected = false;
  #outdated = false;

  constructor(resource: Resource<T>, options: InformerOptions<T>) {
    this.#resource = resource;
    this.#options = options;
  }

  /** False before the first list, while the watch is down, and while `outdated`. */
  get connected(): boolean {
    return this.#connected && !this.#outdated;
  }

  /** True from when a restore of etcd is noticed until the list that follows it. */
  get outdated(): boolean {
    return this.#outdated;
  }

  get reached(): string {
    return this.#reached;
  }

  /** The sum of `sizeOf` over all that the selectors match, whether it is kept or not. */
  get totalSize(): number {
    return [...this.#sizes.values()].reduce((sum, size) => sum + size, 0);
  }

  /** Waits until nothing is outdated and every change up to this version has been applied. */
  async waitFor(resourceVersion: string, timeoutMs: number): Promise<boolean> {
    const { signal, end } = new Deadline(timeoutMs);
    const done = (): boolean => !this.#outdated && !isNewer(resourceVersion, this.#reached);
    while (!done() && !signal.aborted) {
      await once(this.#progress, 'advance', { signal }).catch(() => undefined);
    }
    end();
    return done();
  }

  /**
   * Resolves after the first full list, and watches until `signal` aborts. Waits for an API server
   * that is down, but rejects at once on 401, 403 and 404.
   */
  start(signal: AbortSignal): Promise<void> {
    return this.#reflector(signal).start();
  }

  /** Like `start`, but resolves after the first try, and keeps trying whatever the failure. */
  startInBackground(signal: AbortSignal): Promise<void> {
    return this.#reflector(signal).startInBackground();
  }

  /** Whether a list has succeeded, so that an object which is not known does not exist. */
  get hasListed(): boolean {
    return this.#reached !== '';
  }

  #reflector(signal: AbortSignal): Reflector<T> {
    return new Reflector(this.#resource, {
      ...this.#options,
      signal,
      keep: (object) => this.#keeps(object),
      onListStart: () => this.#sizes.clear(),
      onRestore: () => (this.#outdated = true),
      onList: (list, startedAt) => this.#applyList(list, startedAt),
      onEvent: (event) => this.#applyEvent(event),
      onConnected: (connected) => {
        this.#connected = connected;
        this.#options.onConnected?.(connected);
      },
    });
  }

  version(name: string): Version | undefined {
    return this.#versions.get(name);
  }

  names(): string[] {
    return [...this.#versions.keys()];
  }

  /**
   * Applies an object that the caller has just written or read, unless a newer version is known.
   * Only `keep` filters it, not the selectors.
   */
  offer(object: T): void {
    const name = this.#nameOf(object);
    const { resourceVersion } = object.metadata;
    this.#resource.restores.record(this.#resource.kind, resourceVersion);
    if (!isNewer(resourceVersion, this.#ahead.get(name)?.resourceVersion ?? this.#reached)) return;
    this.#ahead.set(name, { resourceVersion, at: performance.now() });
    this.#set(name, this.#keeps(object) ? object : undefined);
  }

  /** Records that the object with this uid is gone. Another object of the same name stays. */
  retract(name: string, uid: string): void {
    this.#retracted.set(uid, performance.now());
    if (this.#versions.get(name)?.uid === uid) this.#set(name, undefined);
  }

  #applyList({ items, resourceVersion }: List<T>, startedAt: number): void {
    if (this.#outdated) {
      // A restored etcd gives out the same versions again, for other contents.
      for (const [name, { uid }] of this.#versions) {
        if (!this.#isOfferedSince(name, startedAt))
          this.#versions.set(name, { uid, resourceVersion: '' });
      }
      this.#outdated = false;
    }
    // A list replaces all that was known before it began, even if its versions are lower because
    // the cluster was restored from a backup.
    for (const name of this.#ahead.keys()) {
      if (!this.#isOfferedSince(name, startedAt)) this.#ahead.delete(name);
    }
    this.#advance(resourceVersion, startedAt);
    const listed = new Map(items.map((object) => [this.#nameOf(object), object]));
    for (const name of this.names()) {
      if (!listed.has(name) && !this.#ahead.has(name)) this.#set(name, undefined);
    }
    for (const [name, object] of listed) if (!this.#ahead.has(name)) this.#set(name, object);
    this.#options.onListed?.();
  }

  #isOfferedSince(name: string, time: number): boolean {
    return (this.#ahead.get(name)?.at ?? -Infinity) >= time;
  }

  #applyEvent({ type, object }: WatchEvent<T>): void {
    const name = this.#nameOf(object);
    const { resourceVersion } = object.metadata;
    this.#advance(resourceVersion, performance.now() - REMEMBER_RETRACTED_MS);
    if (type === 'DELETED') this.#sizes.delete(name);
    if (type === 'BOOKMARK' || this.#ahead.has(name)) return;
    this.#set(name, type !== 'DELETED' && this.#keeps(object) ? object : undefined);
  }

  #advance(reached: string, forgetRetractedBefore: number): void {
    this.#reached = reached;
    this.#progress.emit('advance');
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

  #nameOf(object: T): string {
    return this.#options.nameOf?.(object) ?? object.metadata.name;
  }

  #keeps(object: T): boolean {
    const { sizeOf } = this.#options;
    if (sizeOf) this.#sizes.set(this.#nameOf(object), sizeOf(object));
    return this.#guard(this.#nameOf(object), () => this.#options.keep?.(object) ?? true) ?? false;
  }

  /** A handler that throws for one object must not keep the other objects from being handled. */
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
