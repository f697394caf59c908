import { LRUCache } from 'lru-cache';
import { pause } from '../../../base/wait.ts';
import { renderKey, type Stage } from '../../../render/renderer.ts';
import { ImagePullError } from '../failures/pod-status.ts';
import type { PodManager } from '../lifecycle/pod-manager.ts';
import { taskName } from '../spec/labels.ts';
import { LOOKUP, lookupStep } from '../spec/steps.ts';
import { isPinned } from './image-names.ts';
import type { ImageMirrors } from './mirrors.ts';
import { parseRelease, type Release } from './release.ts';

const RELEASES_KEPT = 16;
/** How long the lookup of a tag is cached. */
const TAG_TTL_MS = 10 * 60_000;
const STAGE_POLL_MS = 100;

export interface ReleaseQuery {
  image: string;
  /** Results are cached for each pull secret, because another may not be allowed the image. */
  pullSecretHash: string;
  /** Asks the registry what a tag means now, and uses no earlier lookup. */
  fresh: boolean;
}

/** One lookup pod, and the renders that wait for it. */
class Lookup {
  readonly abortController = new AbortController();
  readonly result: Promise<Release>;
  waiters = 0;
  ended = false;
  #stage: Stage | undefined;

  constructor(pods: PodManager, mirrors: ImageMirrors, query: ReleaseQuery) {
    this.result = this.#find(pods, mirrors, query).finally(() => (this.ended = true));
    this.result.catch(() => undefined);
  }

  get stage(): Stage {
    return { ...this.#stage, name: LOOKUP };
  }

  /** Tries each mirror of the release image, and then the image itself. */
  async #find(pods: PodManager, mirrors: ImageMirrors, query: ReleaseQuery): Promise<Release> {
    for (;;) {
      const image = mirrors.choose(query.image);
      try {
        const release = await this.#run(pods, { ...query, image });
        mirrors.startOver(query.image);
        return release;
      } catch (error) {
        if (!(error instanceof ImagePullError)) throw error;
        mirrors.recordFailure(query.image, image, error);
      }
    }
  }

  async #run(pods: PodManager, query: ReleaseQuery): Promise<Release> {
    const { image, fresh } = query;
    const { signal } = this.abortController;
    const claim = pods.claim(taskFor(query), signal);
    try {
      const pod = (await claim.adopt(fresh)) ?? (await claim.start({ steps: [lookupStep(image)] }));
      while (pod.diagnosis.kind === 'working') {
        this.#stage = pod.diagnosis.stage;
        await pause(STAGE_POLL_MS, pod.settled);
        signal.throwIfAborted();
      }
      if (pod.diagnosis.kind === 'failed' || pod.diagnosis.exitCode !== 0) {
        throw await pod.failure(new Map(), signal);
      }
      return parseRelease(image, await pod.output(LOOKUP, signal));
    } finally {
      await claim.release();
    }
  }
}

/**
 * Reads a release's list of images by running the release image, once for all renders. A lookup
 * uses the concurrency slot of the renders that wait for it, and is cancelled when none waits.
 */
export class ReleaseResolver {
  readonly #pods: PodManager;
  readonly #mirrors: ImageMirrors;
  readonly #cache = new LRUCache<string, Release>({ max: RELEASES_KEPT });
  readonly #running = new Map<string, Lookup>();

  constructor(pods: PodManager, mirrors: ImageMirrors) {
    this.#pods = pods;
    this.#mirrors = mirrors;
  }

  async *resolve(query: ReleaseQuery, signal: AbortSignal): AsyncGenerator<Stage, Release> {
    const { image, fresh } = query;
    const task = taskFor(query);
    const cached = fresh ? undefined : this.#cache.get(task);
    if (cached) return cached;

    // A lookup that is already under way may have pulled the tag before it moved.
    const earlier = fresh ? this.#running.get(task) : undefined;
    while (earlier && this.#running.get(task) === earlier) {
      yield earlier.stage;
      await waitToPoll(signal);
    }
    // A cancelled lookup must release its pod before the next one tries to adopt it.
    while (this.#running.get(task)?.waiters === 0) await waitToPoll(signal);
    const lookup = this.#running.get(task) ?? new Lookup(this.#pods, this.#mirrors, query);
    this.#running.set(task, lookup);
    lookup.waiters++;
    try {
      while (!lookup.ended) {
        yield lookup.stage;
        await waitToPoll(signal);
      }
      const release = await lookup.result;
      this.#cache.set(task, release, { ttl: isPinned(image) ? 0 : TAG_TTL_MS });
      return release;
    } finally {
      if (--lookup.waiters === 0) {
        lookup.abortController.abort();
        await lookup.result.catch(() => undefined);
        this.#running.delete(task);
      }
    }
  }
}

function taskFor({ image, pullSecretHash }: ReleaseQuery): string {
  return taskName('lookup', renderKey(image, pullSecretHash));
}

async function waitToPoll(signal: AbortSignal): Promise<void> {
  await pause(STAGE_POLL_MS, signal);
  signal.throwIfAborted();
}
