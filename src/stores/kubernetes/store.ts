import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Logger } from 'pino';
import { messageOf, PilotlightError } from '../../base/errors.ts';
import { pause } from '../../base/wait.ts';
import type { KubeClient } from '../../kube/client.ts';
import { DEFAULT_LEASE_MS, elect, timingFor } from '../../kube/election.ts';
import { hasStatus } from '../../kube/errors.ts';
import { EventRecorder } from '../../kube/events.ts';
import { missingPermissions, type Need } from '../../kube/permissions.ts';
import { STARTING_MS } from '../../kube/transport.ts';
import { PoolIndex } from '../../pools/pool-index.ts';
import type { Pool } from '../../pools/pool.ts';
import type { Leadership, PoolStore, Store } from '../../pools/store.ts';
import { deleteTokensOf } from '../cascade.ts';
import { CollectionSecrets, isRecordName } from './collections.ts';
import { CredentialSecrets, isCredentialName } from './credentials.ts';
import { IgnitionPools, type IgnitionPoolSettings } from './ignition-pools/pools.ts';
import { type PayloadEncoding, UpgraderEncoding } from './in-place.ts';
import { isNodeTokenName, NodeTokenSecrets } from './node-token-secrets.ts';
import { PayloadIndex } from './payload-index.ts';
import { PayloadSecrets } from './payload-secrets.ts';
import { PoolSecrets } from './pool-secrets.ts';
import { SecretCache } from './secret-cache.ts';
import type { Secret } from './secret.ts';
import { isTokenSecret } from './token-secret.ts';

export const LEASE = 'pilotlight-leader';
/** How long closing waits for the writes and Events under way. */
const CLOSE_TIMEOUT_MS = 2000;

const REQUIRED_PERMISSIONS: Need[] = [
  { kind: 'secrets', verbs: ['get', 'list', 'watch', 'create', 'patch', 'delete'] },
  { kind: 'leases', verbs: ['get', 'create', 'patch'] },
];
const WATCH_LEASES: Need = { kind: 'leases', verbs: ['list', 'watch'] };

export interface KubernetesStoreOptions extends IgnitionPoolSettings {
  /** The caller closes the client, after the store. */
  client: KubeClient;
  /** Names this replica in the Lease. */
  identity: string;
  /** The duration of the leader's Lease. */
  leaseMs?: number;
  inPlacePayload?: PayloadEncoding | 'auto';
  log: Logger;
}

/** Pools, tokens and payloads in the Secrets of one namespace, shared by replicas. */
export class KubernetesStore implements Store {
  readonly index = new PoolIndex();
  readonly ignitionPools: IgnitionPools;
  readonly pools: PoolStore = {
    update: (name, change) => this.#storeOf(name).update(name, change),
    delete: (name, condition) => this.#storeOf(name).delete(name, condition),
    showStates: (states) => this.#poolSecrets.showStates(states),
    markReached: (pool) => this.#poolSecrets.markReached(pool),
  };
  readonly nodeTokens: NodeTokenSecrets;
  readonly payloads: PayloadSecrets;
  readonly blobs: PayloadSecrets;
  readonly credentials: CredentialSecrets;
  readonly collections: CollectionSecrets;
  readonly leadership: Leadership = { terms: (signal) => this.#terms(signal) };
  readonly #options: KubernetesStoreOptions;
  readonly #cache: SecretCache;
  readonly #poolSecrets: PoolSecrets;
  readonly #payloadIndex: PayloadIndex;
  readonly #events: EventRecorder;
  readonly #closing = new AbortController();

  constructor(options: KubernetesStoreOptions) {
    const { client, log, inPlacePayload = 'auto' } = options;
    const { index } = this;
    const secrets = client.resource<Secret>('secrets');
    const cache = new SecretCache(secrets, {
      keep: (metadata) =>
        isTokenSecret(metadata) ||
        isNodeTokenName(metadata.name) ||
        isRecordName(metadata.name) ||
        isCredentialName(metadata.name),
      onChange: (name, secret) => {
        this.#poolSecrets.observe(name, secret);
        this.nodeTokens.observe(name, secret);
        this.collections.observe(name, secret);
      },
      log,
    });
    this.#options = options;
    this.#cache = cache;
    this.#events = new EventRecorder(client, { log });
    this.#payloadIndex = new PayloadIndex(secrets, log);
    this.payloads = new PayloadSecrets(secrets, this.#payloadIndex);
    this.blobs = new PayloadSecrets(secrets, this.#payloadIndex, 'blob');
    const isIgnitionPool = (name: string): boolean => this.ignitionPools.records.has(name);
    const onDeleted = (pool: Pool): Promise<void> => deleteTokensOf(pool, this);
    this.#poolSecrets = new PoolSecrets({
      cache,
      index,
      payloads: this.payloads,
      encoding: new UpgraderEncoding(client.resource('hostedcontrolplanes'), inPlacePayload),
      events: this.#events,
      log,
      closing: this.#closing.signal,
      isTaken: isIgnitionPool,
      onDeleted,
    });
    this.nodeTokens = new NodeTokenSecrets(cache, index, log, isIgnitionPool);
    this.collections = new CollectionSecrets(cache, log);
    this.ignitionPools = new IgnitionPools({
      ...options,
      index,
      collections: this.collections,
      events: this.#events,
      closing: this.#closing.signal,
      onNameChange: (name) => this.#poolSecrets.observe(name, cache.get(name)),
      onDeleted,
    });
    this.credentials = new CredentialSecrets(cache);
    setMaxListeners(0, this.#closing.signal);
  }

  /** False while `index` may be falling behind the API server. */
  get connected(): boolean {
    return this.#cache.connected;
  }

  /** Waits for an API server that is down. A store can be opened only once. */
  async open(signal: AbortSignal): Promise<void> {
    const giveUp = (): void => this.#closing.abort(signal.reason);
    signal.addEventListener('abort', giveUp);
    try {
      signal.throwIfAborted();
      await this.#startCache().catch(async (error: unknown) => {
        if (hasStatus(error, 403)) await this.#checkPermissions();
        throw hasStatus(error, 401, 403, 404)
          ? new PilotlightError('BadSetting', error.message)
          : error;
      });
      await this.#checkPermissions();
      await Promise.all([
        this.#payloadIndex.start(this.#closing.signal),
        this.ignitionPools.open(),
      ]);
    } catch (error) {
      await this.close();
      throw error;
    } finally {
      signal.removeEventListener('abort', giveUp);
    }
  }

  async close(): Promise<void> {
    this.#closing.abort();
    const settled = this.#cache.settled().then(() => this.#events.settled());
    await Promise.race([settled, sleep(CLOSE_TIMEOUT_MS, undefined, { ref: false })]);
  }

  /** A longer Lease is chosen to spare the API server, which polling it would defeat. */
  get #hasLongLease(): boolean {
    return (this.#options.leaseMs ?? 0) > DEFAULT_LEASE_MS;
  }

  async *#terms(signal: AbortSignal): AsyncGenerator<AbortSignal> {
    const { client, identity, log, leaseMs = DEFAULT_LEASE_MS } = this.#options;
    const election = {
      name: LEASE,
      identity,
      log,
      timing: timingFor(leaseMs),
      // The chart's rights for a selector allow the watch. Without that right, the Lease is polled.
      watch: this.#hasLongLease || this.#options.namespaceSelector !== undefined,
    };
    for await (const term of elect(client, election, signal)) {
      setMaxListeners(0, term);
      // Without a sync, what the last leader stored just before it left would be rendered again.
      await this.#cache.sync().catch(() => undefined);
      if (term.aborted) continue;
      void this.#poolSecrets.repair(term);
      yield term;
    }
  }

  now(): number | undefined {
    return this.#options.client.serverTime();
  }

  async sync(): Promise<void> {
    await this.#cache.sync();
    // A record that cannot be read may hold any token, and point at any payload.
    const [damage] = [this.#poolSecrets, this.nodeTokens, this.ignitionPools.records].flatMap(
      (records) => [...records.damage.values()],
    );
    if (damage) throw new PilotlightError('Unavailable', damage);
  }

  async readSources(
    pool?: string,
    _signal?: AbortSignal,
    isWanted?: (pool: string) => boolean,
  ): Promise<void> {
    await this.#cache.sync();
    await this.ignitionPools.readSources(pool, isWanted);
  }

  namespaces(): string[] {
    return this.ignitionPools.objects.selectedNamespaces();
  }

  #storeOf(name: string): PoolStore {
    return this.ignitionPools.records.has(name) ? this.ignitionPools.records : this.#poolSecrets;
  }

  /** An API server that is still starting also answers 403, so only a second 403 counts. */
  async #startCache(): Promise<void> {
    const { signal } = this.#closing;
    await this.#cache.start(signal).catch(async (error: unknown) => {
      if (!hasStatus(error, 403)) throw error;
      this.#options.log.warn({ cause: error.message }, 'not allowed to read Secrets; asking again');
      await pause(STARTING_MS, signal);
      await this.#cache.start(signal);
    });
  }

  async #checkPermissions(): Promise<void> {
    const { client, log } = this.#options;
    const { signal } = this.#closing;
    const needs = [...REQUIRED_PERMISSIONS, ...(this.#hasLongLease ? [WATCH_LEASES] : [])];
    const missing = await missingPermissions(client, needs, signal).catch((error: unknown) => {
      signal.throwIfAborted();
      log.warn({ cause: messageOf(error) }, 'permissions not checked');
      return [];
    });
    if (missing.length === 0) return;
    const message = `in namespace ${client.namespace}, this account may not: ${missing.join(', ')}`;
    throw new PilotlightError('BadSetting', message);
  }
}
