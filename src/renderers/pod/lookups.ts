import { LRUCache } from 'lru-cache';
import { pause } from '../../base/wait.ts';
import { renderKey, type Stage } from '../../render/renderer.ts';
import { ImagePullError } from './diagnosis.ts';
import type { Fleet } from './fleet.ts';
import { isPinned } from './images.ts';
import { taskName } from './labels.ts';
import type { ImageMirrors } from './mirrors.ts';
import { parseRelease, type Release } from './release.ts';
import { LOOKUP, lookupStep } from './steps.ts';

const RELEASES_KEPT = 16;
/** How long a tag is taken to mean the same image. */
const TAG_TTL_MS = 10 * 60_000;
const STAGE_CHECK_MS = 100;

export interface Question {
  image: string;
  /** Tells pull secrets apart: what one may pull says nothing about another. */
  credentials: string;
  /** Ask the registry what a tag means now, and take no answer to an earlier question. */
  fresh: boolean;
}

/** One lookup pod, and the renders that wait for it. */
class Lookup {
  readonly stopper = new AbortController();
  readonly answer: Promise<Release>;
  waiters = 0;
  ended = false;
  #stage: Stage | undefined;

  constructor(fleet: Fleet, mirrors: ImageMirrors, question: Question) {
    this.answer = this.#tryEachMirror(fleet, mirrors, question).finally(() => (this.ended = true));
    this.answer.catch(() => undefined);
  }

  get stage(): Stage {
    return { ...this.#stage, name: LOOKUP };
  }

  async #tryEachMirror(fleet: Fleet, mirrors: ImageMirrors, question: Question): Promise<Release> {
    for (;;) {
      const image = mirrors.choose(question.image);
      try {
        const release = await this.#run(fleet, { ...question, image });
        mirrors.startOver(question.image);
        return release;
      } catch (error) {
        if (!(error instanceof ImagePullError)) throw error;
        mirrors.recordFailure(question.image, image, error);
      }
    }
  }

  async #run(fleet: Fleet, question: Question): Promise<Release> {
    const { image, fresh } = question;
    const { signal } = this.stopper;
    const claim = fleet.claim(taskFor(question), signal);
    try {
      const adopted = await (fresh ? claim.clear() : claim.adopt());
      const pod = adopted ?? (await claim.start({ steps: [lookupStep(image)] }));
      while (pod.diagnosis.kind === 'working') {
        this.#stage = pod.diagnosis.stage;
        await pause(STAGE_CHECK_MS, pod.settled);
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
export class Lookups {
  readonly #fleet: Fleet;
  readonly #mirrors: ImageMirrors;
  readonly #known = new LRUCache<string, Release>({ max: RELEASES_KEPT });
  readonly #running = new Map<string, Lookup>();

  constructor(fleet: Fleet, mirrors: ImageMirrors) {
    this.#fleet = fleet;
    this.#mirrors = mirrors;
  }

  async *find(question: Question, signal: AbortSignal): AsyncGenerator<Stage, Release> {
    const { image, fresh } = question;
    const task = taskFor(question);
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
    const lookup = this.#running.get(task) ?? new Lookup(this.#fleet, this.#mirrors, question);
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
        lookup.stopper.abort();
        await lookup.answer.catch(() => undefined);
        this.#running.delete(task);
      }
    }
  }
}

function taskFor({ image, credentials }: Question): string {
  return taskName('lookup', renderKey(image, credentials));
}

async function tick(signal: AbortSignal): Promise<void> {
  await pause(STAGE_CHECK_MS, signal);
  signal.throwIfAborted();
}
