import { composeConfigs } from '../compose.ts';
import { Diagnostics } from '../diagnostics.ts';
import type { Finding } from '../finding.ts';
import { MAX_CONFIG_BYTES } from '../limits.ts';
import { lowerConfig } from '../lower.ts';
import { summarize, type Summary } from '../payload.ts';
import type { Config } from '../schema.ts';
import { compareSpecs, OLDEST_SPEC, type Spec } from '../spec.ts';
import type { TemplateSet } from '../templates/template-set.ts';
import { Excerpt } from './excerpt.ts';
import { type Fragment, layersOver, type Overlay, readFragment } from './fragment.ts';
import { overlayFindings } from './merge.ts';
import { relatedTo } from './paths.ts';
import type { PayloadIndex } from './payload-index.ts';
import { type Part, writeParts } from './write-parts.ts';

/** What a splice may expand to, and how many values it may read, for each byte of its limit. */
const EXPANSION_PER_BYTE = 2;
const VALUES_PER_BYTE = 1 / 16;

/** A node's config, as parts of the payload that it was spliced into. */
export interface Spliced extends Summary {
  parts: Part[];
}

/** `spliced` is absent exactly when there is an error. */
export interface SpliceResult {
  spliced?: Spliced;
  /** Whether the merge is valid, and the errors are about lowering it. */
  isTooNew?: boolean;
  findings: Finding[];
}

/**
 * Merges one node's overlay into an indexed payload, at a cost that follows the overlay's size. It
 * runs the ordinary merge and rules on an excerpt of the payload, so it gives the bytes that
 * `overlayPayload` and `lowerPayload` give, and refuses what they refuse.
 */
export class Splice {
  /** The newest spec among the overlay's configs. The index must be made for it, and for `extra`. */
  readonly spec: Spec = OLDEST_SPEC;
  readonly #fragment: Fragment;
  readonly #diagnostics = new Diagnostics();
  readonly #maxBytes: number;

  /** `maxBytes` bounds the work, and must be at most an eighth of the limit for a config. */
  constructor(overlay: Overlay, templates: TemplateSet | undefined, maxBytes: number) {
    this.#maxBytes = maxBytes;
    this.#diagnostics.budget.values = maxBytes * VALUES_PER_BYTE;
    this.#diagnostics.budget.expandedBytes = maxBytes * EXPANSION_PER_BYTE;
    this.#fragment = readFragment(overlay, templates, this.#diagnostics);
    for (const { ignition } of this.#fragment.configs) {
      if (compareSpecs(ignition.version, this.spec) > 0) this.spec = ignition.version;
    }
  }

  /**
   * Returns undefined if the work is over the bound, so that the full merge must decide. With
   * `lowered`, an index of the same payload in an older spec, the parts are ranges of that one.
   * A splice can be applied once.
   */
  apply(index: PayloadIndex, lowered?: PayloadIndex): SpliceResult | undefined {
    const diagnostics = this.#diagnostics;
    const excerpt = new Excerpt(index);
    const merged = this.#merge(excerpt, index);
    if (!merged) return undefined;
    if (diagnostics.failed) return this.#result({});

    const config = lowered ? lowerConfig(merged, lowered.spec, diagnostics) : merged;
    if (diagnostics.errors > 0) return this.#result({ isTooNew: true });
    const parts = writeParts(lowered ?? index, excerpt, config, this.#fragment);
    if (mayBeTooLarge(parts, index, lowered)) return undefined;
    const { hasKernelArguments } = excerpt.sections.has('kernelArguments')
      ? summarize(config)
      : index;
    return this.#result({ spliced: { parts, spec: config.ignition.version, hasKernelArguments } });
  }

  #merge(excerpt: Excerpt, { paths }: PayloadIndex): Config | undefined {
    for (const config of this.#fragment.configs) excerpt.addOverridden(config);
    if (excerpt.bytes > this.#maxBytes) return undefined;
    for (const config of [excerpt.read(), ...this.#fragment.configs]) {
      excerpt.addRelated(relatedTo(config, paths));
    }
    if (excerpt.bytes > this.#maxBytes) return undefined;
    return composeConfigs(layersOver([excerpt.read()], this.#fragment), this.#diagnostics);
  }

  #result(result: Omit<SpliceResult, 'findings'>): SpliceResult | undefined {
    const findings = overlayFindings(this.#diagnostics);
    const isOverBound =
      this.#diagnostics.isOverBudget || findings.some(({ code }) => code === 'too-large');
    return isOverBound ? undefined : { ...result, findings };
  }
}

/** The limit for a config holds before it is lowered too. UTF-8 has three bytes for a unit at most. */
function mayBeTooLarge(parts: Part[], index: PayloadIndex, lowered = index): boolean {
  let bytes = Math.max(index.bytes.length, lowered.bytes.length);
  for (const part of parts) if (typeof part === 'string') bytes += 3 * part.length;
  return bytes > MAX_CONFIG_BYTES;
}
