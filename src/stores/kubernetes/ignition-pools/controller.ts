import { isDeepStrictEqual } from 'node:util';
import { ignoreNotFound, messageOf } from '../../../base/errors.ts';
import { WorkQueue } from '../../../base/work-queue.ts';
import { userData } from '../../../ignition/user-data.ts';
import { ignoreStatus } from '../../../kube/errors.ts';
import { API_VERSION, KIND } from '../../../pools/ignition-pool/spec.ts';
import type { Pool } from '../../../pools/pool.ts';
import type { RenderPlanner } from '../../../render/planner.ts';
import { poolState } from '../../../render/pool-state.ts';
import type { RevisionService } from '../../../revisions/service.ts';
import { endGraceAt, graceAfterTimedRotation, hasOpenGrace } from '../../../tokens/keyring.ts';
import type { TokenService } from '../../../tokens/service.ts';
import type { IgnitionPool, PoolStatus, Problem } from './object.ts';
import { type IgnitionPools, MAX_RETRY_MS } from './pools.ts';
import { eventsFor, type PoolFacts, statusOf, unselectedStatus } from './status.ts';
import { UserDataKeeper, type UserDataState } from './user-data-keeper.ts';

const CONCURRENCY = 8;
/** The delay limits the rate of writes if another controller keeps undoing ours. */
const REPAIR_DELAY_MS = 500;
const NAME_TAKEN: Problem = {
  reason: 'NameTaken',
  message: 'A pool Secret in this namespace has the same name; delete it, or rename this pool',
};

export interface ControllerOptions {
  pools: IgnitionPools;
  planner: RenderPlanner;
  revisions: RevisionService;
  tokens: TokenService;
  /** The URL and CA for user data, and any reason why nodes may not reach them. */
  endpoint: () => { url: string; ca: string | undefined; warnings: string[] };
  rotateEveryMs: number | undefined;
}

/** Writes the user-data Secret and then the status of each IgnitionPool, for one term as leader. */
export class IgnitionPoolController {
  readonly #options: ControllerOptions;
  readonly #term: AbortSignal;
  readonly #queue: WorkQueue;
  readonly #keeper: UserDataKeeper;

  constructor(options: ControllerOptions, term: AbortSignal) {
    const { pools } = options;
    this.#options = options;
    this.#term = term;
    this.#queue = new WorkQueue(term, (name) => pools.namespaceOf(name));
    this.#keeper = new UserDataKeeper(pools, (name) => this.#queue.addAfter(name, REPAIR_DELAY_MS));
  }

  /** Resolves when the term has ended. */
  async run(): Promise<void> {
    const { pools, revisions } = this.#options;
    const { index, log } = pools.options;
    const onChange = (name: string): void => {
      if (pools.objects.get(name)) this.#queue.add(name);
    };
    index.subscribe(onChange, this.#term);
    revisions.subscribe(onChange, this.#term);
    pools.subscribe((name) => this.#queue.addAfter(name, REPAIR_DELAY_MS), this.#term);
    this.reconcileAll();
    const onFirstFailure = (pool: string, error: unknown): void =>
      log.warn({ pool, cause: messageOf(error) }, 'IgnitionPool not updated; retrying');
    const policy = { concurrency: CONCURRENCY, maxDelayMs: MAX_RETRY_MS, onFirstFailure };
    await this.#queue.reconcile(policy, (name) => this.#reconcile(name).catch(ignoreNotFound));
    this.#keeper.close();
  }

  /** Call this when the endpoint has changed. */
  reconcileAll(): void {
    for (const name of this.#options.pools.objects.names()) this.#queue.add(name);
  }

  async #reconcile(name: string): Promise<void> {
    const { pools } = this.#options;
    const object = pools.objects.get(name);
    const pool = pools.records.has(name) ? pools.options.index.pool(name) : undefined;
    if (!object || !pool?.userDataSecret) this.#keeper.forget(name);
    if (!object) return this.#markUnselected(name);
    if (!pool) return this.#writeStatus(name, object, this.#whyNoRecord(name));

    const { problem, error } = await this.#keepUserData(pool, object);
    if (!problem) await this.#startGrace(pool);
    let writtenSecret = object.status?.userDataSecret;
    if (!problem) {
      const isRenamed = writtenSecret !== pool.userDataSecret;
      if (writtenSecret && isRenamed) await this.#keeper.remove(object, writtenSecret);
      writtenSecret = pool.userDataSecret;
    }
    // Whatever has changed the pool meanwhile has queued it again.
    if (pool === pools.options.index.pool(name)) {
      const facts = { ...this.#factsOf(pool), writtenSecret, userDataProblem: problem };
      await this.#writeStatus(name, object, facts);
    }
    if (error instanceof Error) throw error;
  }

  #whyNoRecord(name: string): Problem | undefined {
    const { pools } = this.#options;
    return pools.isNameTaken(name) ? NAME_TAKEN : pools.storeProblem(name);
  }

  async #keepUserData(pool: Pool, object: IgnitionPool): Promise<UserDataState> {
    const { pools, tokens, endpoint } = this.#options;
    const { name, userDataSecret: secret } = pool;
    if (!secret) return {};
    const { id, token } = tokens.current(pool);
    const text = JSON.stringify(userData({ ...endpoint(), token }));
    const state = await this.#keeper.keep(name, object, secret, text);
    if (state.changed)
      pools.options.log.info({ pool: name, secret, tokenId: id }, 'user data written');
    return state;
  }

  /** Starts the grace period of a token that a timed rotation replaced, and no Secret holds now. */
  async #startGrace({ name, keyring, rotateEveryMs }: Pool): Promise<void> {
    if (!hasOpenGrace(keyring)) return;
    const { pools, tokens } = this.#options;
    const graceMs = graceAfterTimedRotation(rotateEveryMs ?? this.#options.rotateEveryMs);
    const endsAt = Math.ceil(Math.max(Date.now(), tokens.clock.latest())) + graceMs;
    await pools.records.update(name, (stored) =>
      stored.keyring.current?.secret === keyring.current?.secret
        ? { keyring: endGraceAt(stored.keyring, endsAt) }
        : undefined,
    );
  }

  #factsOf(pool: Pool): Omit<PoolFacts, 'writtenSecret' | 'userDataProblem'> {
    const { planner, revisions, endpoint } = this.#options;
    const plan = planner.planFor(pool);
    const latest = revisions.settledRender(pool);
    const failure = pool.failure?.key === plan?.key ? pool.failure : undefined;
    return {
      pool,
      state: poolState(pool, plan, latest),
      failure: failure && { reason: failure.code, message: failure.message },
      warnings: [...(pool.userDataSecret ? endpoint().warnings : []), ...(latest?.warnings ?? [])],
      revisions: revisions.status(pool),
    };
  }

  async #writeStatus(
    name: string,
    object: IgnitionPool,
    facts: PoolFacts | Problem | undefined,
  ): Promise<void> {
    const { pools } = this.#options;
    const inputs = pools.inputs(name);
    if (!facts || !inputs || object !== pools.objects.get(name) || this.#term.aborted) return;
    const status = statusOf(name, object, inputs, facts);
    if (isDeepStrictEqual(JSON.parse(JSON.stringify(status)), object.status)) return;

    if (!(await this.#patchStatus(object, withNulls(status)))) return;
    const { namespace, name: objectName, uid, resourceVersion } = object.metadata;
    const involved = {
      apiVersion: API_VERSION,
      kind: KIND,
      namespace,
      name: objectName,
      uid,
      resourceVersion,
    };
    for (const event of eventsFor(object.status, status))
      pools.options.events.record(involved, event);
  }

  /**
   * Withdraws the conditions of a pool whose namespace has just left the selection. No later change
   * to that pool is reported, so another server that selects it has the last word.
   */
  async #markUnselected(name: string): Promise<void> {
    const { objects, records } = this.#options.pools;
    const object = objects.getUnselected(name);
    if (!object || !records.has(name) || object.status?.state === 'missing') return;
    await this.#patchStatus(object, unselectedStatus(object));
  }

  /** Gives false if the pool has changed or gone, and so nothing was written. */
  async #patchStatus({ metadata }: IgnitionPool, status: object): Promise<boolean> {
    const { objects, options } = this.#options.pools;
    // The version keeps a verdict from landing on a later generation, or on a new pool of this name.
    const patch = { metadata: { resourceVersion: metadata.resourceVersion }, status };
    const written = await options.client
      .resource<IgnitionPool>('ignitionpools', metadata.namespace)
      .patch(metadata.name, patch, { subresource: 'status' })
      .catch(ignoreStatus(404, 409));
    if (written) objects.offer(written);
    return written !== undefined;
  }
}

/** A merge patch removes a field only if it is null. */
function withNulls(status: PoolStatus): object {
  return Object.fromEntries(
    Object.entries(status).map(([field, value]: [string, unknown]) => [field, value ?? null]),
  );
}
