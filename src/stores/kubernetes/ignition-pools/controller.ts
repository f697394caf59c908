import { ignoreNotFound, messageOf } from '../../../base/errors.ts';
import { WorkQueue } from '../../../base/work-queue.ts';
import { userData } from '../../../ignition/user-data.ts';
import { sharedBindings } from '../../../pools/pool-index.ts';
import type { Pool } from '../../../pools/pool.ts';
import type { RenderPlanner } from '../../../render/planner.ts';
import { poolState } from '../../../render/pool-state.ts';
import type { FitCheck } from '../../../render/publish.ts';
import type { RevisionService } from '../../../revisions/service.ts';
import { endGraceAt, graceAfterTimedRotation, hasOpenGrace } from '../../../tokens/keyring.ts';
import type { TokenService } from '../../../tokens/service.ts';
import { tokenId } from '../../../tokens/token.ts';
import type { IgnitionPool, Problem } from './object.ts';
import { type IgnitionPools, MAX_RETRY_MS } from './pools.ts';
import { type PoolFacts, statusOf, unselectedStatus } from './status.ts';
import { type UserDataState, UserDataWriter } from './user-data-writer.ts';
import { WriteBackoff } from './write-backoff.ts';
import { patchStatus, writeStatus } from './write-status.ts';

const CONCURRENCY = 8;
const NAME_TAKEN: Problem = {
  reason: 'NameTaken',
  message: 'A pool Secret in this namespace has the same name; delete it, or rename this pool',
};

export interface ControllerOptions {
  pools: IgnitionPools;
  planner: RenderPlanner;
  checkFit: FitCheck;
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
  readonly #userData: UserDataWriter;
  readonly #backoff: WriteBackoff;

  constructor(options: ControllerOptions, term: AbortSignal) {
    const { pools } = options;
    this.#options = options;
    this.#term = term;
    this.#queue = new WorkQueue(term, (name) => pools.namespaceOf(name));
    this.#userData = new UserDataWriter(pools, (name) => this.#reconcileLater(name));
    this.#backoff = new WriteBackoff(pools.options.log);
  }

  /** Resolves when the term has ended. */
  async run(): Promise<void> {
    const { pools, revisions } = this.#options;
    const { index, log } = pools.options;
    const onChange = (name: string, before?: Pool): void => {
      if (!pools.records.has(name) && !pools.objects.get(name)) return;
      if (before !== index.pool(name)) this.#backoff.reset(name);
      this.#queue.add(name);
    };
    index.subscribe(onChange, this.#term);
    revisions.subscribe((name) => onChange(name), this.#term);
    pools.subscribe((name) => this.#reconcileLater(name), this.#term);
    this.reconcileAll();
    const onFirstFailure = (pool: string, error: unknown): void =>
      log.warn({ pool, cause: messageOf(error) }, 'IgnitionPool not updated; retrying');
    const policy = { concurrency: CONCURRENCY, maxDelayMs: MAX_RETRY_MS, onFirstFailure };
    await this.#queue.reconcile(policy, (name) => this.#reconcile(name).catch(ignoreNotFound));
    this.#userData.close();
  }

  /** Queues every pool, as is needed after a change of the URL or CA. */
  reconcileAll(): void {
    for (const name of this.#options.pools.names()) this.#queue.add(name);
  }

  #reconcileLater(name: string): void {
    this.#queue.addAfter(name, this.#backoff.delayMs(name));
  }

  async #reconcile(name: string): Promise<void> {
    const { pools } = this.#options;
    const object = pools.objects.get(name);
    const pool = pools.records.has(name) ? pools.options.index.pool(name) : undefined;
    if (!object || !pool?.userDataSecret) this.#userData.forget(name);
    if (!object) this.#backoff.reset(name);
    if (!object) return pool && this.#markUnselected(pool);
    if (!pool) return this.#writeStatus(name, object, this.#whyNoRecord(name));

    const { problem, error } = await this.#writeUserData(pool, object);
    if (!problem) await this.#startGrace(pool);
    const leftover = problem ? undefined : await this.#removeEarlierSecret(pool, object);
    const facts = await this.#factsOf(pool);
    // Whatever has changed the pool meanwhile has queued it again.
    if (pool === pools.options.index.pool(name)) {
      await this.#writeStatus(name, object, {
        ...facts,
        warnings: leftover ? [leftover, ...facts.warnings] : facts.warnings,
        // Only the status records the earlier Secret's name, so it stays until that is deleted.
        writtenSecret: (problem ?? leftover) ? object.status?.userDataSecret : pool.userDataSecret,
        userDataProblem: problem,
      });
    }
    if (error instanceof Error) throw error;
    if (leftover) throw new Error(leftover);
  }

  /** Deletes the Secret that `spec.userDataSecret` named before, or else says why it could not. */
  async #removeEarlierSecret(pool: Pool, object: IgnitionPool): Promise<string | undefined> {
    const earlier = object.status?.userDataSecret;
    if (!earlier || earlier === pool.userDataSecret) return undefined;
    return this.#userData.remove(object, earlier).then(
      () => undefined,
      (error: unknown) =>
        `Secret ${earlier} is not kept current, and was not deleted: ${messageOf(error)}`,
    );
  }

  #whyNoRecord(name: string): Problem | undefined {
    const { pools } = this.#options;
    return pools.isNameTaken(name) ? NAME_TAKEN : pools.storeProblem(name);
  }

  async #writeUserData(pool: Pool, object: IgnitionPool): Promise<UserDataState> {
    const { pools, tokens, endpoint } = this.#options;
    const { name, userDataSecret: secret } = pool;
    if (!secret) return {};
    const { id, token } = tokens.current(pool);
    const text = JSON.stringify(userData({ ...endpoint(), token }));
    const state = await this.#userData.write(name, object, secret, text);
    if (state.changed) {
      this.#backoff.noteWrite(name);
      pools.options.log.info({ pool: name, secret, tokenId: id }, 'user data written');
    }
    return state;
  }

  /** Starts the grace period after a timed rotation, once the Secret holds the new token. */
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

  async #factsOf(pool: Pool): Promise<Omit<PoolFacts, 'writtenSecret' | 'userDataProblem'>> {
    const { planner, checkFit, revisions, endpoint } = this.#options;
    const plan = planner.planFor(pool);
    const latest = revisions.settledRender(pool);
    const state = poolState(pool, plan, latest);
    // Check-in is no input of a render, so a pool that has just turned it on still counts as ready.
    const misfit = state === 'ready' && latest ? await checkFit(pool, latest) : undefined;
    const failure = misfit ?? (pool.failure?.key === plan?.key ? pool.failure : undefined);
    return {
      pool,
      state: misfit ? 'stale' : state,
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
    if (await writeStatus(pools, object, status)) this.#backoff.noteWrite(name);
  }

  /** Withdraws the conditions of a pool whose namespace is not selected, if this server wrote them. */
  async #markUnselected(pool: Pool): Promise<void> {
    const { pools } = this.#options;
    const object = pools.objects.getUnselected(pool.name);
    if (!object || pool.source.kind !== 'missing' || object.status?.state === 'missing') return;
    const ownTokenIds = sharedBindings(pool).map(({ digest }) => tokenId(digest));
    if (!ownTokenIds.includes(object.status?.tokenId ?? '')) return;
    const isWritten = await patchStatus(pools, object, unselectedStatus(object));
    // The watch reports no change of an unselected pool, so only an error causes another try.
    if (!isWritten) throw new Error('the pool changed while its status was written');
  }
}
