import type { Logger } from 'pino';
import { PilotlightError } from '../../../base/errors.ts';
import type { KubeClient } from '../../../kube/client.ts';
import type { ApiError } from '../../../kube/errors.ts';
import { Informer } from '../../../kube/informer.ts';
import { ALL_NAMESPACES } from '../../../kube/kinds.ts';
import type { KubeObject } from '../../../kube/objects.ts';
import { isRefusal } from '../../../kube/reflector.ts';
import type { Resource } from '../../../kube/resource.ts';
import { addressOfPool, poolNameOf } from '../../../pools/ignition-pool/name.ts';
import { generationOf, type IgnitionPool } from './object.ts';

type WatchedKind = 'ignitionpools' | 'namespaces';

export interface PoolWatchOptions {
  client: KubeClient;
  namespaceSelector?: string | undefined;
  log: Logger;
  /** Called when a pool may have come, gone or got a new `spec`. */
  onChange: (name: string) => void;
  /** Called when only a pool's status or metadata has changed. */
  onStatusChange: (name: string) => void;
  /** Called when `isComplete` may have changed. */
  onListed: () => void;
}

/**
 * Follows the IgnitionPools of the server's namespace and of the selected ones, by pool name. One
 * watch covers every namespace, so it keeps no `spec.config`, which `read` gives.
 */
export class PoolWatch {
  readonly #options: PoolWatchOptions;
  readonly #resource: Resource<IgnitionPool>;
  readonly #informer: Informer<IgnitionPool>;
  readonly #namespaces: Informer<KubeObject> | undefined;
  /** The pools of namespaces that are not selected are here too, by namespace and pool name. */
  readonly #pools = new Map<string, Map<string, IgnitionPool>>();
  /** The last refusal for each kind, until its watch works again. */
  readonly #refusals = new Map<WatchedKind, ApiError>();

  constructor(options: PoolWatchOptions) {
    const { client, namespaceSelector, log, onChange, onListed } = options;
    this.#options = options;
    this.#resource = client.resource('ignitionpools', namespaceSelector && ALL_NAMESPACES);
    const retryMs = (_failures: number, error: unknown): number | undefined =>
      isRefusal(error) ? this.#resource.watchSeconds * 1000 : undefined;
    const optionsFor = (kind: WatchedKind) => ({
      log,
      retryMs,
      onRefused: (error: ApiError) => this.#noteRefusal(kind, error),
      onListed,
      onConnected: (connected: boolean) => connected && this.#refusals.delete(kind),
    });
    this.#informer = new Informer(this.#resource, {
      ...optionsFor('ignitionpools'),
      nameOf: ({ metadata }) => poolNameOf(metadata, client.namespace),
      keep: (pool) => !dropLargeFields(pool).metadata.deletionTimestamp,
      onChange: (name, pool) => this.#set(name, pool),
    });
    if (namespaceSelector === undefined) return;
    this.#namespaces = new Informer(client.resource('namespaces'), {
      ...optionsFor('namespaces'),
      labelSelector: namespaceSelector,
      metadataOnly: true,
      onChange: (namespace) => this.#pools.get(namespace)?.forEach((_, name) => onChange(name)),
    });
  }

  /** Resolves after the first try. Rejects only for a selector that the API server cannot parse. */
  async start(signal: AbortSignal): Promise<void> {
    await Promise.all([
      this.#informer.startInBackground(signal),
      this.#namespaces?.startInBackground(signal),
    ]);
    const refusal = this.#refusals.get('namespaces');
    if (refusal?.status !== 400) return;
    throw new PilotlightError('BadSetting', `--namespace-selector: ${refusal.detail}`);
  }

  /** Whether a pool that `get` does not give is known to be gone, or not to be selected. */
  get isComplete(): boolean {
    if (this.#refusals.get('ignitionpools')?.status === 404) return true;
    return this.#informer.hasListed && this.#namespaces?.hasListed !== false;
  }

  get(name: string): IgnitionPool | undefined {
    const { namespace } = addressOfPool(name, this.#options.client.namespace);
    return this.#isSelected(namespace) ? this.#pools.get(namespace)?.get(name) : undefined;
  }

  /** Gives a pool that exists in a namespace that is not selected. */
  getUnselected(name: string): IgnitionPool | undefined {
    const { namespace } = addressOfPool(name, this.#options.client.namespace);
    return this.#isSelected(namespace) ? undefined : this.#pools.get(namespace)?.get(name);
  }

  names(): string[] {
    return this.#informer.names().filter((name) => this.get(name));
  }

  selectedNamespaces(): string[] {
    return this.#namespaces?.names() ?? [];
  }

  /** Asks the API server which pools exist now. Without the CRD or the right to list, none do. */
  async listNames(): Promise<string[]> {
    const list = await this.#resource.listMetadata().catch(ignoreRefusal);
    return (list?.items ?? []).map(({ metadata }) =>
      poolNameOf(metadata as IgnitionPool['metadata'], this.#options.client.namespace),
    );
  }

  /** Reads a whole pool from the API server. */
  async read(poolName: string): Promise<IgnitionPool | undefined> {
    const { client } = this.#options;
    const { namespace, name } = addressOfPool(poolName, client.namespace);
    if (!this.#isSelected(namespace)) return undefined;
    const held = this.get(poolName);
    const reading = client.resource<IgnitionPool>('ignitionpools', namespace).get(name);
    const pool = await (held ? reading : reading.catch(ignoreRefusal));
    if (pool) this.offer(pool);
    else if (held) this.#informer.retract(poolName, held.metadata.uid);
    return this.get(poolName) && pool;
  }

  /** Takes in a pool that was just read or written, ahead of the watch. */
  offer(pool: IgnitionPool): void {
    this.#informer.offer(structuredClone(pool));
  }

  #isSelected(namespace: string): boolean {
    return namespace === this.#options.client.namespace || !!this.#namespaces?.version(namespace);
  }

  #set(name: string, pool: IgnitionPool | undefined): void {
    const { namespace } = addressOfPool(name, this.#options.client.namespace);
    const pools = this.#pools.get(namespace) ?? new Map<string, IgnitionPool>();
    const before = pools.get(name);
    if (pool) pools.set(name, pool);
    else pools.delete(name);
    if (pools.size > 0) this.#pools.set(namespace, pools);
    else this.#pools.delete(namespace);
    if (!this.#isSelected(namespace)) return;
    if (before && pool && generationOf(before) === generationOf(pool)) {
      this.#options.onStatusChange(name);
    } else {
      this.#options.onChange(name);
    }
  }

  /** The CRD is optional, so a refusal is worth a warning only where pools were asked for or seen. */
  #noteRefusal(kind: WatchedKind, error: ApiError): void {
    const { log, onListed } = this.#options;
    if (this.#refusals.get(kind)?.status === error.status) return;
    this.#refusals.set(kind, error);
    const level = (this.#namespaces ?? this.#informer.hasListed) ? 'warn' : 'info';
    const cause = error.status === 404 ? 'their CRD is not installed' : error.message;
    log[level]({ cause }, 'IgnitionPools cannot be listed; asking again');
    onListed();
  }
}

/** The annotations go too, because `kubectl apply` repeats the whole `spec` in one. */
function dropLargeFields(pool: IgnitionPool): IgnitionPool {
  delete pool.metadata.annotations;
  delete pool.metadata.managedFields;
  delete pool.spec?.config;
  return pool;
}

function ignoreRefusal(error: unknown): undefined {
  if (!isRefusal(error)) throw error;
  return undefined;
}
