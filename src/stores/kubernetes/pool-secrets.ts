import type { Logger } from 'pino';
import { messageOf, PilotlightError } from '../../base/errors.ts';
import { retry } from '../../base/retry.ts';
import { WorkQueue } from '../../base/work-queue.ts';
import type { EventRecorder, EventContent } from '../../kube/events.ts';
import type { PoolIndex } from '../../pools/pool-index.ts';
import type { Pool, PoolRecord } from '../../pools/pool.ts';
import type { PoolStates, PoolStore } from '../../pools/store.ts';
import { RELEASE_CHECK_MS, type UpgraderEncoding } from './in-place.ts';
import type { PayloadSecrets } from './payload-secrets.ts';
import { POOL_DELETED, eventsFor } from './events.ts';
import type { SecretCache } from './secret-cache.ts';
import { type Edits, patchFor, type Secret, STATE_LABEL } from './secret.ts';
import { statusEdits } from './status.ts';
import {
  isTokenSecret,
  REACHED,
  type ParsedSecret,
  readTokenSecret,
  recordEdits,
} from './token-secret.ts';

const NAME_TAKEN =
  'an IgnitionPool has this name; delete that, and then its tokens with `pilotlight pool delete`';
const MARK_RETRY_CAP_MS = 60_000;
/** The delay also limits the rate of writes if another controller keeps undoing ours. */
const REPAIR_DELAY_MS = 1000;
const REPAIR_RETRY_MS = 30_000;

export interface PoolSecretsOptions {
  cache: SecretCache;
  index: PoolIndex;
  payloads: PayloadSecrets;
  encoding: UpgraderEncoding;
  events: EventRecorder;
  log: Logger;
  /** Aborts when the store closes. */
  closing: AbortSignal;
  /** Whether an IgnitionPool had this name before any token Secret did. */
  isTaken: (name: string) => boolean;
  onDeleted: (pool: Pool) => Promise<void>;
}

/** The token Secrets, as pools. */
export class PoolSecrets implements PoolStore {
  /** What is wrong with each unreadable record, by Secret name. */
  readonly damage = new Map<string, string>();
  readonly #options: PoolSecretsOptions;
  readonly #parsed = new Map<string, ParsedSecret>();
  readonly #marking = new Set<string>();
  #states: PoolStates | undefined;

  constructor(options: PoolSecretsOptions) {
    this.#options = options;
  }

  /** Updates the index for a changed Secret, and ignores any that is not a token Secret. */
  observe(name: string, secret: Secret | undefined): void {
    const { index, isTaken, log } = this.#options;
    const before = this.#parsed.get(name);
    this.damage.delete(name);
    const isPool = secret && isTokenSecret(secret.metadata);
    if (!isPool || isTaken(name)) {
      if (isPool) log.error({ pool: name, cause: NAME_TAKEN }, 'token Secret cannot be used');
      if (this.#parsed.delete(name)) index.removePool(name);
      return;
    }
    const parsed = readTokenSecret(secret, before);
    this.#parsed.set(name, parsed);
    if (parsed.damage) this.damage.set(name, parsed.damage);
    if (parsed.problem && parsed.problem !== before?.problem) {
      log.error({ pool: name, cause: parsed.problem }, 'token Secret cannot be used');
    }
    index.putPool(parsed.pool);
  }

  async update(
    name: string,
    change: (pool: Pool) => Partial<PoolRecord> | undefined,
  ): Promise<Pool> {
    const { cache, index } = this.#options;
    // Callers retry, so this check comes before any request to the API server.
    refuseIfUnwritable(this.#parsed.get(name));
    return this.#transact(name, async (parsed) => {
      if (!parsed) {
        throw new PilotlightError('NotFound', `there is no pool ${JSON.stringify(name)}`);
      }
      refuseIfUnwritable(parsed);
      const { secret, pool } = parsed;
      const changes = change(pool);
      if (!changes) return pool;

      const written = await cache.edit(
        secret,
        await this.#editsFor(parsed, { ...pool, ...changes }),
      );
      if (!written) return index.pool(name) ?? pool;
      const after = readTokenSecret(written, parsed);
      for (const event of eventsFor(parsed, after)) this.#recordEvent(written, event);
      return after.pool;
    });
  }

  async delete(name: string, condition: (pool: Pool) => boolean): Promise<boolean> {
    const deleted = await this.#transact(name, async (parsed) => {
      if (!parsed || !condition(parsed.pool)) return undefined;
      if (parsed.damage) throw new PilotlightError('Unavailable', parsed.damage);
      await this.#options.cache.delete(parsed.secret);
      this.#recordEvent(parsed.secret, POOL_DELETED);
      return parsed.pool;
    });
    if (deleted) await this.#options.onDeleted(deleted);
    return deleted !== undefined;
  }

  /** Retries until the store closes, because there may be no later fetch to set the mark. */
  markReached({ name, uid }: Pool): void {
    const { cache, log, closing: signal } = this.#options;
    const lacksMark = (parsed: ParsedSecret | undefined): parsed is ParsedSecret =>
      parsed?.pool.uid === uid &&
      !parsed.damage &&
      parsed.secret.metadata.annotations?.[REACHED] === undefined;
    if (this.#marking.has(uid) || !lacksMark(this.#parsed.get(name))) return;

    const mark = () =>
      this.#transact(name, async (parsed) => {
        if (!lacksMark(parsed)) return;
        await cache.edit(parsed.secret, { annotations: { [REACHED]: 'True' }, data: {} });
      });
    const onFirstFailure = (error: unknown): void =>
      log.warn({ pool: name, cause: messageOf(error) }, 'reached mark not stored; retrying');
    const policy = { maxDelayMs: MARK_RETRY_CAP_MS, onFirstFailure };
    this.#marking.add(uid);
    void retry(mark, policy, signal).finally(() => this.#marking.delete(uid));
  }

  showStates(states: PoolStates): void {
    this.#states = states;
  }

  /** Until `signal` aborts, restores the keys and the label that we own when others change or outdate them. */
  async repair(signal: AbortSignal): Promise<void> {
    const { index, encoding, log } = this.#options;
    const queue = new WorkQueue(signal);
    index.subscribe((name, before) => {
      if (before !== index.pool(name)) queue.addAfter(name, REPAIR_DELAY_MS);
    }, signal);
    this.#states?.subscribe(() => {
      for (const name of this.#parsed.keys()) queue.addAfter(name, REPAIR_DELAY_MS);
    }, signal);
    // A quick first render sets the label too, which saves a write.
    for (const [name, { pool }] of this.#parsed) {
      queue.addAfter(name, hasResult(pool) ? 0 : REPAIR_DELAY_MS);
    }

    const onFirstFailure = (pool: string, error: unknown): void =>
      log.debug({ pool, cause: messageOf(error) }, 'token Secret not repaired');
    const options = { concurrency: 1, maxDelayMs: REPAIR_RETRY_MS, onFirstFailure };
    await queue.reconcile(options, async (name) => {
      const parsed = this.#parsed.get(name);
      if (!parsed) return;
      const { secret, pool } = parsed;
      // The first render writes all of these keys. Even an immutable Secret takes a label.
      if (parsed.unwritable || !hasResult(pool)) return this.#repairLabel(parsed);
      if (patchFor(secret, await this.#editsFor(parsed, pool))) await this.update(name, () => ({}));
      // An upgrade of the control plane changes no token Secret, so no watch event reports it.
      if (pool.managed && encoding.mayChange) queue.addAfter(name, RELEASE_CHECK_MS);
    });
  }

  async #repairLabel(cached: ParsedSecret): Promise<void> {
    const editsFor = ({ pool, damage }: ParsedSecret): Edits => ({
      labels: damage ? {} : this.#labelsFor(pool),
      data: {},
    });
    if (!patchFor(cached.secret, editsFor(cached))) return;
    await this.#transact(cached.pool.name, async (parsed) => {
      if (parsed) await this.#options.cache.edit(parsed.secret, editsFor(parsed));
    });
  }

  #labelsFor(pool: Pool): Edits['labels'] {
    return this.#states && { [STATE_LABEL]: this.#states.of(pool) };
  }

  #transact<T>(name: string, step: (parsed: ParsedSecret | undefined) => Promise<T>): Promise<T> {
    return this.#options.cache.transact(name, (secret) => step(secret && this.#parsed.get(name)));
  }

  async #editsFor(parsed: ParsedSecret, pool: Pool): Promise<Edits> {
    const { annotations, data } = recordEdits(parsed, pool, Date.now());
    const status = await statusEdits(parsed.secret, pool, data, {
      // A payload that is lost, or of a newer format, must not block a revocation.
      readPayload: (digest) => this.#options.payloads.find(digest),
      encoding: () => this.#options.encoding.get(),
    });
    return { labels: this.#labelsFor(pool), annotations, data: { ...data, ...status } };
  }

  #recordEvent({ metadata: { name, uid, resourceVersion } }: Secret, event: EventContent): void {
    const involved = { apiVersion: 'v1', kind: 'Secret', name, uid, resourceVersion };
    this.#options.events.record(involved, event);
  }
}

function hasResult({ render, failure }: Pool): boolean {
  return Boolean(render ?? failure);
}

function refuseIfUnwritable(parsed: ParsedSecret | undefined): void {
  if (parsed?.unwritable) throw new PilotlightError('Unavailable', parsed.unwritable);
}
