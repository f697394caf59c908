import { LRUCache } from 'lru-cache';
import { RenderError } from '../../../render/renderer.ts';
import { type RegistryRules, rewriteByEachRule } from './image-names.ts';

/** Longer than an attempt, so that one which timed out on a silent mirror is not repeated whole. */
const FAILURES_KEPT = { max: 64, ttl: 10 * 60_000 };

/** Chooses where each image is pulled from: its mirrors in order, and then its own registry. */
export class ImageMirrors {
  readonly #rules: RegistryRules;
  /** By image, the failed pull of each name that has been tried. */
  readonly #failures = new LRUCache<string, RenderError[]>(FAILURES_KEPT);

  constructor(rules: RegistryRules) {
    this.#rules = rules;
  }

  /** The image's names on its mirrors, in the order in which they are tried. */
  mirrorsOf(image: string): string[] {
    return [...new Set(rewriteByEachRule(image, this.#rules))].filter((name) => name !== image);
  }

  /** The name to pull next. */
  choose(image: string): string {
    return this.mirrorsOf(image)[this.#failures.get(image)?.length ?? 0] ?? image;
  }

  /**
   * Moves on from the name `tried`. If that was the last, starts over and throws every name's
   * failure: in a disconnected cluster the last one only says that there is no way out.
   */
  recordFailure(image: string, tried: string, error: RenderError): void {
    // Another render has already moved on from this name.
    if (tried !== this.choose(image)) return;
    const failures = [...(this.#failures.get(image) ?? []), error];
    this.#failures.set(image, failures);
    if (tried !== image) return;
    this.startOver(image);
    const { code } = failures.find((failure) => failure.code === 'ImagePullDenied') ?? error;
    const fingerprint = failures.map((failure) => failure.fingerprint).join('; ');
    throw new RenderError(code, failures.map(({ message }) => message).join('; '), { fingerprint });
  }

  /** Makes the image's first mirror the next choice. */
  startOver(image: string): void {
    this.#failures.delete(image);
  }
}
