import { ApiError, hasStatus, errorFromStatus } from './errors.ts';
import { collectionPath, type Kind, KINDS } from './kinds.ts';
import type { KubeObject } from './objects.ts';
import type { RestoreDetector } from './restore-detector.ts';
import type { Call, CallOptions, Transport } from './transport.ts';

/** One object can be 1 MiB, and a page takes several times its size to parse. */
const PAGE_SIZE = 10;
const METADATA_PAGE_SIZE = 1000;
const METADATA_ONLY = 'application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1';
const METADATA_EVENTS = 'application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1';
/** How late the server may be in ending a watch, as a fraction of its length. */
const WATCH_GRACE = 0.25;

export interface Selector {
  labelSelector?: string;
  fieldSelector?: string;
}

/** `timeoutMs` is for each page. */
export type ListOptions = Selector & CallOptions;

export interface List<T> {
  items: T[];
  resourceVersion: string;
}

export interface DeleteOptions extends CallOptions {
  /** Preconditions. If the object has another uid or version, the call fails with 409. */
  uid?: string;
  resourceVersion?: string;
}

export interface LogOptions extends CallOptions {
  container?: string;
  tailLines?: number;
  limitBytes?: number;
}

export interface WatchOptions extends Selector {
  resourceVersion: string;
  /** The server ends the watch after this long. If it does not, the connection is dead. */
  timeoutSeconds: number;
  onOpen: () => void;
  metadataOnly?: boolean;
  multiplexed?: boolean;
  signal?: AbortSignal;
}

/** The object of a `BOOKMARK` has nothing but its `metadata.resourceVersion`. */
export interface WatchEvent<T> {
  type: 'ADDED' | 'MODIFIED' | 'DELETED' | 'BOOKMARK';
  object: T;
}

interface Page<T> {
  items: T[] | null;
  metadata: { resourceVersion: string; continue?: string };
}

/** The objects of one kind in one namespace. Every read is consistent: none comes from a cache. */
export class Resource<T> {
  readonly kind: Kind;
  /** The client's default for the length of a watch. */
  readonly watchSeconds: number;
  readonly #transport: Transport;
  readonly #path: string;

  constructor(
    transport: Transport,
    kind: Kind,
    { namespace, watchSeconds }: { namespace: string; watchSeconds: number },
  ) {
    this.watchSeconds = watchSeconds;
    this.kind = kind;
    this.#transport = transport;
    this.#path = collectionPath(kind, namespace);
  }

  /** The watches that an outage has ended. All resources of one client share the set. */
  get lostWatches(): Set<object> {
    return this.#transport.lostWatches;
  }

  /** All resources of one client share it, and every list reports to it. */
  get restores(): RestoreDetector {
    return this.#transport.restores;
  }

  async get(name: string, options: CallOptions = {}): Promise<T | undefined> {
    const call: Call = { ...options, ...this.#target('get', name), method: 'GET' };
    return this.#transport.json<T>(call).catch(ignoreAbsence);
  }

  /** `keep` filters each page as it arrives, so that unwanted objects do not pile up in memory. */
  list(options: ListOptions = {}, keep?: (object: T) => boolean): Promise<List<T>> {
    return this.#list(options, { limit: PAGE_SIZE, keep });
  }

  listMetadata(options: ListOptions = {}): Promise<List<KubeObject>> {
    return this.#list(options, { limit: METADATA_PAGE_SIZE, accept: METADATA_ONLY });
  }

  /**
   * Gives the version that the store has reached, and shows it to `restores`. A list by name reads
   * one key, whatever else exists.
   */
  async currentVersion(options: CallOptions): Promise<string> {
    const fieldSelector = 'metadata.name=pilotlight-none';
    return (await this.listMetadata({ ...options, fieldSelector })).resourceVersion;
  }

  /** Fills in `apiVersion` and `kind`. A name that is taken fails with 409. */
  create(object: object, options: CallOptions = {}): Promise<T> {
    const { apiVersion, kind, review } = KINDS[this.kind];
    return this.#transport.json({
      ...options,
      ...this.#target('create'),
      method: 'POST',
      body: { apiVersion, kind, ...object },
      repeatable: review ?? hasMetadata(object, 'name'),
    });
  }

  /** Sends a JSON merge patch: null removes a key, and a stale `resourceVersion` gives 409. */
  async patch(
    name: string,
    mergePatch: object,
    { subresource, ...options }: CallOptions & { subresource?: string } = {},
  ): Promise<T> {
    return this.#transport.json({
      ...options,
      ...this.#target('patch', name, subresource),
      method: 'PATCH',
      body: mergePatch,
      repeatable: hasMetadata(mergePatch, 'resourceVersion'),
    });
  }

  /** Resolves to false if there was no such object. */
  async delete(
    name: string,
    { uid, resourceVersion, ...options }: DeleteOptions = {},
  ): Promise<boolean> {
    const call: Call = {
      ...options,
      ...this.#target('delete', name),
      method: 'DELETE',
      body: { preconditions: { uid, resourceVersion } },
      repeatable: (uid ?? resourceVersion) !== undefined,
    };
    return (await this.#transport.text(call).catch(ignoreAbsence)) !== undefined;
  }

  /** Reads the log of a pod's container. */
  async log(name: string, { signal, timeoutMs, ...query }: LogOptions = {}): Promise<string> {
    const target = this.#target('get', name, 'log');
    return this.#transport.text({ ...target, method: 'GET', query, signal, timeoutMs });
  }

  /** Runs one watch, until the server ends it. An error event is thrown, with its status. */
  async *watch({
    onOpen,
    signal,
    metadataOnly,
    multiplexed,
    ...rest
  }: WatchOptions): AsyncGenerator<WatchEvent<T>> {
    const query = { ...rest, watch: true, allowWatchBookmarks: true };
    const accept = metadataOnly ? METADATA_EVENTS : undefined;
    const target = this.#target('watch');
    const call: Call = { ...target, method: 'GET', query, accept, signal, multiplexed };
    const streamMs = query.timeoutSeconds * 1000 * (1 + WATCH_GRACE);
    type Line = WatchEvent<T> | { type: 'ERROR'; object: unknown };
    for await (const event of this.#transport.stream<Line>(call, streamMs, onOpen)) {
      if (event.type === 'ERROR') throw errorFromStatus(call, event.object);
      this.restores.record(this.kind, (event.object as KubeObject).metadata.resourceVersion);
      yield event;
    }
  }

  async #list<Item>(
    { labelSelector, fieldSelector, signal, timeoutMs }: ListOptions,
    { limit, accept, keep }: { limit: number; accept?: string; keep?: (item: Item) => boolean },
  ): Promise<List<Item>> {
    const call: Call = { ...this.#target('list'), method: 'GET', accept, signal, timeoutMs };
    const kept: Item[] = [];
    const check = this.restores.beginCheck(this.kind);
    for (let next: string | undefined; ;) {
      const query = { labelSelector, fieldSelector, limit, continue: next };
      const { items, metadata } = await this.#transport.json<Page<Item>>({ ...call, query });
      kept.push(...(items ?? []).filter(keep ?? Boolean));
      next = metadata.continue;
      if (next) continue;
      check(metadata.resourceVersion);
      return { items: kept, resourceVersion: metadata.resourceVersion };
    }
  }

  #target(
    verb: string,
    ...names: [name?: string, subresource?: string]
  ): Pick<Call, 'path' | 'action' | 'quotable'> {
    const parts = names.filter((part) => part !== undefined);
    const action = `${verb} ${[this.kind, ...parts].join('/')}`.replace(/\s+/g, ' ');
    // Such a name would address the whole collection, or the namespace.
    if (parts.some((part) => /^\.{0,2}$|\//.test(part))) {
      throw new ApiError(action, { status: 400, reason: 'BadRequest', detail: 'not a valid name' });
    }
    const path = [this.#path, ...parts.map(encodeURIComponent)].join('/');
    return { path, action, quotable: KINDS[this.kind].quotable };
  }
}

/** A gateway that has lost its route answers 404 too, which says nothing about the object. */
function ignoreAbsence(error: unknown): undefined {
  if (!hasStatus(error, 404) || error.reason !== 'NotFound') throw error;
  return undefined;
}

function hasMetadata({ metadata }: { metadata?: Record<string, unknown> }, field: string): boolean {
  return Boolean(metadata?.[field]);
}
