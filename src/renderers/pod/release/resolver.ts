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
/** How long a tag is taken to mean the same image. */
const TAG_TTL_MS = 10 * 60_000;
const STAGE_POLL_MS = 100;

export interface ReleaseQuery {
  image: string;
  /** Tells pull secrets apart: what one may pull says nothing about another. */
  credentials: string;
  /** Ask the registry what a tag means now, and take no answer to an earlier query. */
  fresh: boolean;
}

/** One lookup pod, and the renders that wait for it. */
class Lookup {
  readonly abortController = new AbortController();
  readonly answer: Promise<Release>;
  waiters = 0;
  ended = false;
  #stage: Stage | undefined;

  constructor(podManager: PodManager, mirrors: ImageMirrors, query: ReleaseQuery) {
    this.answer = this.#tryEachMirror(podManager, mirrors, query).finally(
      () => (this.ended = true),
    );
    this.answer.catch(() => undefined);
  }

  get stage(): Stage {
    return { ...this.#stage, name: LOOKUP };
  }

  async #tryEachMirror(
    podManager: PodManager,
    mirrors: ImageMirrors,
    query: ReleaseQuery,
  ): Promise<Release> {
    for (;;) {
      const image = mirrors.choose(query.image);
      try {
        const release = await this.#run(podManager, { ...query, image });
        mirrors.startOver(query.image);
        return release;
      } catch (error) {
        if (!(error instanceof ImagePullError)) throw error;
        mirrors.recordFailure(query.image, image, error);
      }
    }
  }

  async #run(podManager: PodManager, query: ReleaseQuery): Promise<Release> {
    const { image, fresh } = query;
    const { signal } = this.abortController;
    const claim = podManager.claim(taskFor(query), signal);
    try {
      const adopted = await (fresh ? claim.clear() : claim.adopt());
      const pod = adopted ?? (await claim.start({ steps: [lookupStep(image)] }));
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
 * Learns what is in a release by running its image, once for all renders. A lookup takes the place
 * under the concurrency cap of whichever renders wait for it, and ends when none does.
 */
export class ReleaseResolver {
  readonly #podManager: PodManager;
  readonly #mirrors: ImageMirrors;
  readonly #known = new LRUCache<string, Release>({ max: RELEASES_KEPT });
  readonly #running = new Map<string, Lookup>();

  constructor(podManager: PodManager, mirrors: ImageMirrors) {
    this.#podManager = podManager;
    this.#mirrors = mirrors;
  }

  async *find(query: ReleaseQuery, signal: AbortSignal): AsyncGenerator<Stage, Release> {
    const { image, fresh } = query;
    const task = taskFor(query);
    const known = fresh ? undefined : this.#known.get(task);
    if (known) return known;

    // A lookup that is already under way may have pulled the tag before it moved.
    const earlier = fresh ? this.#running.get(task) : undefined;
    while (earlier && this.#running.get(task) === earlier) {
      yield earlier.stage;
      await tick(signal);
    }
    // One that was given up must have let go of its pod before the next looks for it.
    while (this.#running.get(task)?.waiters === 0) await tick(signal);
    const lookup = this.#running.get(task) ?? new Lookup(this.#podManager, this.#mirrors, query);
    this.#running.set(task, lookup);
    lookup.waiters++;
    try {
      while (!lookup.ended) {
        yield lookup.stage;
        await tick(signal);
      }
      const release = await lookup.answer;
      this.#known.set(task, release, { ttl: isPinned(image) ? 0 : TAG_TTL_MS });
      return release;
    } finally {
      if (--lookup.waiters === 0) {
        lookup.abortController.abort();
        await lookup.answer.catch(() => undefined);
        this.#running.delete(task);
      }
    }
  }
}

function taskFor({ image, credentials }: ReleaseQuery): string {
  return taskName('lookup', renderKey(image, credentials));
}

async function tick(signal: AbortSignal): Promise<void> {
  await pause(STAGE_POLL_MS, signal);
  signal.throwIfAborted();
}
