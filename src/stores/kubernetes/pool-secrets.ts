import type { Logger } from 'pino';
import { hasCode, messageOf, PilotlightError } from '../../base/errors.ts';
import { backoffMs } from '../../base/retry.ts';
import { pause } from '../../base/wait.ts';
import { WorkQueue } from '../../base/work-queue.ts';
import type { EventRecorder, Report } from '../../kube/events.ts';
import type { PoolIndex } from '../../pools/pool-index.ts';
import type { Pool, PoolRecord } from '../../pools/pool.ts';
import type { PoolStore } from '../../pools/store.ts';
import type { PayloadSecrets } from './payload-secrets.ts';
import { DELETED, reportsOn } from './reports.ts';
import type { SecretCache } from './secret-cache.ts';
import { type Edits, patchFor, type Secret } from './secret.ts';
import { statusEdits } from './status.ts';
import {
  isTokenSecret,
  REACHED,
  type Reading,
  readTokenSecret,
  recordEdits,
} from './token-secret.ts';

const MARK_RETRY_CAP_MS = 60_000;
/** Also bounds the writes of a quarrel with another controller. */
const REPAIR_DELAY_MS = 1000;
const REPAIR_RETRY_MS = 30_000;

export interface PoolSecretsParts {
  view: SecretCache;
  index: PoolIndex;
  payloads: PayloadSecrets;
  events: EventRecorder;
  log: Logger;
  /** Aborts when the store closes. */
  closing: AbortSignal;
  onDeleted: (pool: Pool) => Promise<void>;
}

/** The token Secrets, as pools. */
export class PoolSecrets implements PoolStore {
  /** By name, why a Secret's record cannot be read. */
  readonly damage = new Map<string, string>();
  readonly #parts: PoolSecretsParts;
  readonly #readings = new Map<string, Reading>();
  readonly #marking = new Set<string>();

  constructor(parts: PoolSecretsParts) {
    this.#parts = parts;
  }

  /** Takes in any Secret of the view that has changed. */
  observe(name: string, secret: Secret | undefined): void {
    const { index, log } = this.#parts;
    const before = this.#readings.get(name);
    this.damage.delete(name);
    if (!secret || !isTokenSecret(secret.metadata)) {
      this.#readings.delete(name);
      index.removePool(name);
      return;
    }
    const reading = readTokenSecret(secret, before);
    this.#readings.set(name, reading);
    if (reading.damage) this.damage.set(name, reading.damage);
    if (reading.problem && reading.problem !== before?.problem) {
      log.error({ pool: name, cause: reading.problem }, 'token Secret cannot be used');
    }
    index.putPool(reading.pool);
  }

  async update(
    name: string,
    change: (pool: Pool) => Partial<PoolRecord> | undefined,
  ): Promise<Pool> {
    const { view, index } = this.#parts;
    // Callers retry, which should cost the API server nothing.
    refuseIfUnwritable(this.#readings.get(name));
    return this.#transact(name, async (reading) => {
      if (!reading) {
        throw new PilotlightError('NotFound', `there is no pool ${JSON.stringify(name)}`);
      }
      refuseIfUnwritable(reading);
      const { secret, pool } = reading;
      const changes = change(pool);
      if (!changes) return pool;

      const written = await view.edit(
        secret,
        await this.#editsFor(reading, { ...pool, ...changes }),
      );
      if (!written) return index.pool(name) ?? pool;
      const after = readTokenSecret(written, reading);
      for (const report of reportsOn(reading, after)) this.#report(written, report);
      return after.pool;
    });
  }

  async delete(name: string, condition: (pool: Pool) => boolean): Promise<boolean> {
    const deleted = await this.#transact(name, async (reading) => {
      if (!reading || !condition(reading.pool)) return undefined;
      if (reading.damage) throw new PilotlightError('Unavailable', reading.damage);
      await this.#parts.view.delete(reading.secret);
      this.#report(reading.secret, DELETED);
      return reading.pool;
    });
    if (deleted) await this.#parts.onDeleted(deleted);
    return deleted !== undefined;
  }

  /** Keeps trying, ever more slowly, until the store closes: no other node may come to ask. */
  markReached({ name, uid }: Pool): void {
    const { view, log, closing: signal } = this.#parts;
    const lacksMark = (reading: Reading | undefined): reading is Reading =>
      reading?.pool.uid === uid &&
      !reading.damage &&
      reading.secret.metadata.annotations?.[REACHED] === undefined;
    if (this.#marking.has(uid) || !lacksMark(this.#readings.get(name))) return;

    const mark = async (): Promise<void> => {
      for (let failures = 1; !signal.aborted; failures++) {
        try {
          await this.#transact(name, async (reading) => {
            if (!lacksMark(reading)) return;
            await view.edit(reading.secret, { annotations: { [REACHED]: 'True' }, data: {} });
          });
          return;
        } catch (error) {
          if (failures === 1) {
            log.warn({ pool: name, cause: messageOf(error) }, 'reached mark not stored; retrying');
          }
          await pause(backoffMs(failures, MARK_RETRY_CAP_MS), signal);
        }
      }
    };
    this.#marking.add(uid);
    void mark().finally(() => this.#marking.delete(uid));
  }

  /** Until `signal` aborts, puts right the keys of ours that others change or make wrong. */
  async repair(signal: AbortSignal): Promise<void> {
    const { index, log } = this.#parts;
    const queue = new WorkQueue(signal);
    index.subscribe((name, before) => {
      if (before !== index.pool(name)) queue.add(name, Date.now() + REPAIR_DELAY_MS);
    }, signal);
    for (const name of this.#readings.keys()) queue.add(name);

    await queue.consume(1, async (name) => {
      const reading = this.#readings.get(name);
      if (!reading || reading.unwritable) return;
      const { secret, pool } = reading;
      // The first render's result is about to set everything.
      if (!pool.render && !pool.failure) return;
      try {
        const edits = await this.#editsFor(reading, pool);
        if (patchFor(secret, edits)) await this.update(name, () => ({}));
      } catch (error) {
        if (hasCode(error, 'NotFound')) return;
        log.debug({ pool: name, cause: messageOf(error) }, 'token Secret not repaired');
        queue.add(name, Date.now() + REPAIR_RETRY_MS);
      }
    });
  }

  #transact<T>(name: string, step: (reading: Reading | undefined) => Promise<T>): Promise<T> {
    return this.#parts.view.transact(name, (secret) => step(secret && this.#readings.get(name)));
  }

  async #editsFor(reading: Reading, pool: Pool): Promise<Edits> {
    const { annotations, data } = recordEdits(reading, pool, Date.now());
    const status = await statusEdits(reading.secret, pool, data, (digest) =>
      // A payload that is lost, or of a newer format, must not block a revocation.
      this.#parts.payloads.find(digest),
    );
    return { annotations, data: { ...data, ...status } };
  }

  #report({ metadata: { name, uid, resourceVersion } }: Secret, report: Report): void {
    const involved = { apiVersion: 'v1', kind: 'Secret', name, uid, resourceVersion };
    this.#parts.events.record(involved, report);
  }
}

function refuseIfUnwritable(reading: Reading | undefined): void {
  if (reading?.unwritable) throw new PilotlightError('Unavailable', reading.unwritable);
}
