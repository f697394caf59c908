import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Logger } from 'pino';
import type { KubeClient } from '../../kube/client.ts';
import { elect } from '../../kube/election.ts';
import { hasStatus } from '../../kube/errors.ts';
import { EventRecorder } from '../../kube/events.ts';
import { missingPermissions, type Need } from '../../kube/permissions.ts';
import { STARTING_MS } from '../../kube/transport.ts';
import { Catalog } from '../../pools/catalog.ts';
import { messageOf, PilotlightError } from '../../pools/errors.ts';
import type { NodeToken } from '../../pools/node-token.ts';
import type { Pool, PoolRecord } from '../../pools/pool.ts';
import type { KeyPair, Store } from '../../pools/store.ts';
import { pause } from '../../pools/wait.ts';
import { inBatches } from '../turns.ts';
import { Credentials, isCredentialName } from './credentials.ts';
import { isNodeTokenName, NodeTokenSecrets } from './node-token-secrets.ts';
import { PayloadSecrets } from './payload-secrets.ts';
import { PoolSecrets } from './pool-secrets.ts';
import type { Secret } from './secret.ts';
import { isTokenSecret } from './token-secret.ts';
import { View } from './view.ts';

export const LEASE = 'pilotlight-leader';
/** How long closing waits for the writes and Events under way. */
const CLOSE_TIMEOUT_MS = 2000;

const ESSENTIAL: Need[] = [
  { kind: 'secrets', verbs: ['get', 'list', 'watch', 'create', 'patch', 'delete'] },
  { kind: 'leases', verbs: ['get', 'create', 'patch'] },
];

export interface KubernetesStoreOptions {
  /** Stays the caller's to close, after the store. */
  client: KubeClient;
  /** Names this replica in the Lease. */
  identity: string;
  log: Logger;
}

/** Pools, tokens and payloads in the Secrets of one namespace, shared by replicas. Opens once. */
export class KubernetesStore implements Store {
  readonly catalog = new Catalog();
  readonly #options: KubernetesStoreOptions;
  readonly #view: View;
  readonly #events: EventRecorder;
  readonly #pools: PoolSecrets;
  readonly #nodeTokens: NodeTokenSecrets;
  readonly #payloads: PayloadSecrets;
  readonly #credentials: Credentials;
  readonly #closing = new AbortController();

  constructor(options: KubernetesStoreOptions) {
    const { client, log } = options;
    const { catalog } = this;
    const secrets = client.resource<Secret>('secrets');
    const view = new View(secrets, {
      keep: (metadata) =>
        isTokenSecret(metadata) ||
        isNodeTokenName(metadata.name) ||
        isCredentialName(metadata.name),
      onChange: (name, secret) => {
        this.#pools.observe(name, secret);
        this.#nodeTokens.observe(name, secret);
      },
      log,
    });
    const events = new EventRecorder(client, { log });
    const payloads = new PayloadSecrets(secrets);

    this.#options = options;
    this.#view = view;
    this.#events = events;
    this.#payloads = payloads;
    this.#pools = new PoolSecrets({ view, catalog, payloads, events, log });
    this.#nodeTokens = new NodeTokenSecrets(view, catalog, log);
    this.#credentials = new Credentials(view);
    setMaxListeners(0, this.#closing.signal);
  }

  /** False while `catalog` may be falling behind the API server. */
  get connected(): boolean {
    return this.#view.connected;
  }

  /** Waits for an API server that is away. */
  async open(signal: AbortSignal): Promise<void> {
    const giveUp = (): void => this.#closing.abort(signal.reason);
    signal.addEventListener('abort', giveUp);
    try {
      signal.throwIfAborted();
      await this.#startView().catch(async (error: unknown) => {
        if (hasStatus(error, 403)) await this.#checkPermissions();
        throw hasStatus(error, 401, 403, 404)
          ? new PilotlightError('BadSetting', error.message)
          : error;
      });
      await this.#checkPermissions();
    } catch (error) {
      await this.close();
      throw error;
    } finally {
      signal.removeEventListener('abort', giveUp);
    }
  }

  async close(): Promise<void> {
    this.#closing.abort();
    const settled = this.#view.settled().then(() => this.#events.settled());
    await Promise.race([settled, sleep(CLOSE_TIMEOUT_MS, undefined, { ref: false })]);
  }

  async *terms(signal: AbortSignal): AsyncGenerator<AbortSignal> {
    const { client, identity, log } = this.#options;
    for await (const term of elect(client, { name: LEASE, identity, log }, signal)) {
      setMaxListeners(0, term);
      // What the last holder stored just before it left would otherwise be rendered again.
      await this.#view.catchUp().catch(() => undefined);
      if (term.aborted) continue;
      void this.#pools.repair(term);
      yield term;
    }
  }

  async confirm(): Promise<void> {
    await this.#view.catchUp();
    // A record that cannot be read may hold any token, and point at any payload.
    const [damage] = [...this.#pools.damage.values(), ...this.#nodeTokens.damage.values()];
    if (damage) throw new PilotlightError('Unavailable', damage);
  }

  updatePool(name: string, change: (pool: Pool) => Partial<PoolRecord> | undefined): Promise<Pool> {
    return this.#pools.update(name, change);
  }

  async deletePool(name: string, condition: (pool: Pool) => boolean): Promise<boolean> {
    // The pool goes first: without it, tokens that a crash leaves behind open nothing.
    const pool = await this.#pools.delete(name, condition);
    if (!pool) return false;
    const tokens = this.catalog.nodeTokens(name).filter(({ poolUid }) => poolUid === pool.uid);
    await inBatches(tokens, ({ digest }) => this.#nodeTokens.delete(digest));
    return true;
  }

  markReached(pool: Pool): void {
    this.#pools.markReached(pool, this.#closing.signal);
  }

  createNodeToken(token: NodeToken): Promise<void> {
    return this.#nodeTokens.create(token);
  }

  updateNodeToken(
    digest: string,
    change: (token: NodeToken) => NodeToken | undefined,
  ): Promise<NodeToken | undefined> {
    return this.#nodeTokens.update(digest, change);
  }

  deleteNodeToken(digest: string): Promise<void> {
    return this.#nodeTokens.delete(digest);
  }

  putPayload(digest: string, bytes: Buffer): Promise<void> {
    return this.#payloads.put(digest, bytes);
  }

  readPayload(digest: string): Promise<Buffer> {
    return this.#payloads.read(digest);
  }

  listPayloads(): Promise<string[]> {
    return this.#payloads.list();
  }

  deletePayload(digest: string): Promise<void> {
    return this.#payloads.delete(digest);
  }

  adminToken(): Promise<string> {
    return this.#credentials.adminToken();
  }

  /** What replicas show each other. Minted on first use, like the admin token. */
  peerToken(): Promise<string> {
    return this.#credentials.peerToken();
  }

  authority(create: () => Promise<KeyPair>): Promise<KeyPair> {
    return this.#credentials.authority(create);
  }

  /** A first 403 may come from an API server that is starting too, so only a second counts. */
  async #startView(): Promise<void> {
    const { signal } = this.#closing;
    await this.#view.start(signal).catch(async (error: unknown) => {
      if (!hasStatus(error, 403)) throw error;
      this.#options.log.warn({ cause: error.message }, 'not allowed to read Secrets; asking again');
      await pause(STARTING_MS, signal);
      await this.#view.start(signal);
    });
  }

  async #checkPermissions(): Promise<void> {
    const { client, log } = this.#options;
    const { signal } = this.#closing;
    const missing = await missingPermissions(client, ESSENTIAL, signal).catch((error: unknown) => {
      signal.throwIfAborted();
      log.warn({ cause: messageOf(error) }, 'permissions not checked');
      return [];
    });
    if (missing.length === 0) return;
    const message = `in namespace ${client.namespace}, this account may not: ${missing.join(', ')}`;
    throw new PilotlightError('BadSetting', message);
  }
}
