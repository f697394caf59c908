import type { Logger } from 'pino';
import { backoffMs } from '../../../base/retry.ts';
import type { KubeClient } from '../../../kube/client.ts';
import type { ApiError } from '../../../kube/errors.ts';
import { Reflector } from '../../../kube/reflector.ts';
import type { IncludeRef } from '../../../pools/ignition-pool/spec.ts';

export const RESOURCES = { ConfigMap: 'configmaps', Secret: 'secrets' } as const;

/** However many watches there are, one of them is renewed or retried about this often. */
export const REQUEST_INTERVAL_SECONDS = 3;

/** Gets the new version of a changed object, or undefined if changes may have been missed. */
type Listener = (resourceVersion: string | undefined) => void;

export interface Subscription {
  /** Resolves once a later change will be reported. Rejects while a watch is not allowed. */
  ready(): Promise<void>;
  end(): void;
}

interface Watch {
  subscribers: Set<{ name: string; listener: Listener }>;
  ending: AbortController;
  started?: Promise<void>;
  refusal?: ApiError | undefined;
}

/**
 * Reports changes to named ConfigMaps and Secrets. It has one watch for each kind and namespace in
 * use, so that rights can be granted by namespace. A watch streams metadata, and keeps nothing.
 */
export class ObjectWatches {
  readonly #client: KubeClient;
  readonly #log: Logger;
  readonly #watches = new Map<string, Watch>();
  readonly #failing = new Set<Watch>();
  readonly #closing: AbortSignal;
  readonly #namespaceCount: () => number;

  /** `namespaceCount` gives the selected namespaces, each of which may come to need watches. */
  constructor(client: KubeClient, log: Logger, closing: AbortSignal, namespaceCount: () => number) {
    this.#namespaceCount = namespaceCount;
    this.#client = client;
    this.#log = log;
    this.#closing = closing;
    closing.addEventListener('abort', () => {
      for (const { ending } of this.#watches.values()) ending.abort();
    });
  }

  subscribe(namespace: string, objects: IncludeRef[], listener: Listener): Subscription {
    this.#closing.throwIfAborted();
    const parts = objects.map(({ kind, name }) => {
      const key = `${kind}/${namespace}`;
      const watch = this.#watches.get(key) ?? this.#start(kind, namespace);
      const subscriber = { name, listener };
      this.#watches.set(key, watch);
      watch.subscribers.add(subscriber);
      return { key, watch, subscriber };
    });
    return {
      async ready() {
        for (const { watch } of parts) {
          await watch.started;
          if (watch.refusal) throw watch.refusal;
        }
      },
      end: () => {
        for (const { key, watch, subscriber } of parts) {
          if (!watch.subscribers.delete(subscriber) || watch.subscribers.size > 0) continue;
          watch.ending.abort();
          this.#watches.delete(key);
          this.#failing.delete(watch);
        }
      },
    };
  }

  #start(kind: IncludeRef['kind'], namespace: string): Watch {
    const resource = this.#client.resource(RESOURCES[kind], namespace);
    const watch: Watch = { subscribers: new Set(), ending: new AbortController() };
    let isFirstTry = true;
    const reportAll = (): void => {
      if (!isFirstTry) for (const { listener } of watch.subscribers) listener(undefined);
    };
    const reflector = new Reflector(resource, {
      changesOnly: true,
      metadataOnly: true,
      multiplexed: true,
      // The jitter spreads the renewals of watches that began together.
      watchSeconds: () => {
        const expected = this.#namespaceCount() * Object.keys(RESOURCES).length;
        const watches = Math.max(this.#watches.size, expected);
        const seconds = watches * REQUEST_INTERVAL_SECONDS * (0.75 + Math.random() / 2);
        return Math.max(resource.watchSeconds, Math.round(seconds));
      },
      retryMs: (failures) => {
        this.#failing.add(watch);
        return backoffMs(failures, this.#failing.size * REQUEST_INTERVAL_SECONDS * 1000);
      },
      onList: () => {
        if (!watch.refusal) reportAll();
      },
      onEvent: ({ type, object: { metadata } }) => {
        const version = type === 'DELETED' ? undefined : metadata.resourceVersion;
        for (const { name, listener } of watch.subscribers) {
          if (name === metadata.name) listener(version);
        }
      },
      onRefused: (error) => {
        if (watch.refusal) return;
        watch.refusal = error;
        this.#log.warn({ namespace, cause: error.message }, 'namespace cannot be watched');
        reportAll();
      },
      // A Role may allow the list and not the watch, so only a working watch ends a refusal.
      onConnected: (connected) => {
        if (!connected) return;
        this.#failing.delete(watch);
        if (!watch.refusal) return;
        watch.refusal = undefined;
        reportAll();
      },
      signal: watch.ending.signal,
      log: this.#log,
    });
    watch.started = reflector.startInBackground().finally(() => (isFirstTry = false));
    return watch;
  }
}
