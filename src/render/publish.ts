import { isDeepStrictEqual } from 'node:util';
import {
  type Failure,
  latestRender,
  pendingRequest,
  type Pool,
  type PoolRecord,
  type Render,
} from '../pools/pool.ts';

/** What a render job has produced so far. */
export interface JobResult {
  key: string;
  state: 'untried' | 'rendered' | 'failed';
  render: Render | undefined;
  failure: Failure | undefined;
  /** The id of the render request that the last success answered, by pool name. */
  answered: ReadonlyMap<string, string>;
}

/** Decides whether a pool may move on to a new render. */
export interface PublishGate {
  /**
   * Calls `write` once, with the failure to publish in place of a render that is refused. Rejects
   * with `PayloadLost` if the render must be made again.
   */
  admit(pool: Pool, render: Render, write: (refusal?: Failure) => Promise<void>): Promise<void>;
  /** `listener` is called when a refused render may be admitted although no pool has changed. */
  subscribe(listener: () => void): void;
}

/** The stage of the failure that a `FitCheck` gives. */
export const CHECK_IN_STAGE = 'check-in';

/**
 * Resolves to why a pool's check-in cannot be added to a render, if it cannot. Rejects with
 * `PayloadLost` if the render must be made again.
 */
export type FitCheck = (pool: Pool, render: Render) => Promise<Failure | undefined>;

/** Returns what must be written for a pool, which is given as `Publisher.withLatest` gives it. */
export type PublishStep = (pool: Pool) => Partial<PoolRecord> | undefined;

/** Writes results to pools. It may hold a render back, so that the pool serves an older one. */
export interface Publisher {
  /** Returns the pool with its newest result as `render`, whether or not that result serves. */
  withLatest(pool: Pool): Pool;
  publish(name: string, step: PublishStep): Promise<unknown>;
}

/** Returns a job's result as it is for a pool whose gate has refused the render. */
export function refusedResult(result: JobResult, refusal: Failure): JobResult {
  return { ...result, state: 'failed', render: undefined, failure: result.failure ?? refusal };
}

/** Returns what must be written for `pool` to show `result`, or undefined if it already does. */
export function changesToPublish(
  result: JobResult,
  pool: PoolRecord & { name: string },
): Partial<PoolRecord> | undefined {
  const stored = {
    render: latestRender(pool),
    failure: pool.failure,
    renderAnswer: pool.renderAnswer,
  };
  const renderAnswer = result.answered.get(pool.name) ?? stored.renderAnswer;
  // A pool with a request and no render may have lost its payload, which must not be handed back.
  const awaitsNewRender = !stored.render && pendingRequest({ ...pool, renderAnswer }) !== undefined;
  const render = awaitsNewRender ? undefined : (result.render ?? stored.render);
  // A failure that an earlier leader stored stands until this one has tried for itself.
  // Whether check-in fits a render has been tried before this is written.
  const isTried =
    result.state !== 'untried' || (result.render && stored.failure?.stage === CHECK_IN_STAGE);
  const inherited = !isTried && stored.failure?.key === result.key;
  const changes = { render, failure: inherited ? stored.failure : result.failure, renderAnswer };
  return isDeepStrictEqual(changes, stored) ? undefined : changes;
}
