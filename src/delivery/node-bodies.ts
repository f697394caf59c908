import { LRUCache } from 'lru-cache';
import { asBuffer } from '../base/bytes.ts';
import { digestOf } from '../base/digest.ts';
import { KeyedMutex } from '../base/keyed-mutex.ts';
import { errorLine } from '../ignition/engine.ts';
import type { ConfigFile } from '../ignition/folder.ts';
import type { Overlay } from '../ignition/overlay/fragment.ts';
import { Splice } from '../ignition/overlay/splice.ts';
import { compareSpecs } from '../ignition/spec.ts';
import { TemplateSet } from '../ignition/templates/template-set.ts';
import type { Render } from '../pools/pool.ts';
import { assemble, type Layout } from './assemble.ts';
import type { BodyCache, Cached } from './body-cache.ts';
import { cachedIndex, type IndexOptions } from './indexes.ts';
import { findSlots } from './slots.ts';
import {
  hasOwnContent,
  inSpec,
  type NodeBodyResult,
  type NodeVariant,
  type Unservable,
} from './variants.ts';

/** A splice runs on the thread that answers requests, so a larger one is left to the full merge. */
const MAX_SPLICE_BYTES = 128 * 1024;
const PARSED_TEMPLATES_BYTES = 16 * MAX_SPLICE_BYTES;

export interface NodeBodyOptions extends IndexOptions {
  perNode: BodyCache;
}

/** Makes the bodies of nodes that get more than their pool's payload. */
export class NodeBodies {
  readonly #options: NodeBodyOptions;
  readonly #templates = new LRUCache<string, TemplateSet>({ maxSize: PARSED_TEMPLATES_BYTES });
  readonly #fullMerges = new KeyedMutex();

  constructor(options: NodeBodyOptions) {
    this.#options = options;
  }

  get(render: Render, variant: NodeVariant): Cached<NodeBodyResult> {
    const { spec, gzip = false, node, machine, extra } = variant;
    const build = async (): Promise<Layout | Unservable> =>
      (await this.#splice(render, variant)) ?? this.#mergeFully(render, variant);
    const finish = (layout: Layout | Unservable): Cached<NodeBodyResult> => {
      if ('parts' in layout) return assemble(layout, gzip, extra);
      return machine ? { ...layout, detail: `${machine.name}: ${layout.detail}` } : layout;
    };
    if (machine || hasOwnContent(node)) return build().then(finish);

    // Every node with the pool's own token has the same layout.
    const key = `${render.digest} ${spec ?? ''} extra ${extra?.id ?? ''}`;
    const layout = this.#options.shared.getOrBuild(key, () => build().then(withSize));
    return layout instanceof Promise ? layout.then(finish) : finish(layout);
  }

  /** Resolves to undefined if only the full merge can tell what the node gets. */
  async #splice(render: Render, variant: NodeVariant): Promise<Layout | Unservable | undefined> {
    const overlay = overlayOf(variant);
    const templates = variant.machine && this.#parsed(variant.machine.templates);
    if ((variant.machine && !templates) || textLength(overlay) > MAX_SPLICE_BYTES) return undefined;
    const splice = new Splice(overlay, templates, MAX_SPLICE_BYTES);
    const spec = compareSpecs(splice.spec, render.spec) > 0 ? splice.spec : render.spec;
    const form = { spec, extra: variant.extra };
    const merged = await cachedIndex(this.#options, render, form);
    if (!merged.index) return undefined;
    const loweredTo =
      variant.spec && compareSpecs(variant.spec, merged.index.spec) < 0 ? variant.spec : undefined;
    const sent = loweredTo
      ? await cachedIndex(this.#options, render, { ...form, loweredTo })
      : merged;
    if (!sent.index) return undefined;

    const result = splice.apply(merged.index, loweredTo && sent.index);
    if (!result) return undefined;
    if (!result.spliced) {
      const reason = result.isTooNew ? 'spec-too-old' : 'node-config-conflict';
      return { reason, detail: errorLine(result.findings) };
    }
    return {
      source: asBuffer(sent.index.bytes),
      slots: sent.slots,
      parts: result.spliced.parts,
      hasKernelArguments: result.spliced.hasKernelArguments,
      findings: result.findings,
      key: sent.key,
      cache: this.#options.shared,
      isShared: true,
    };
  }

  /** Returns undefined for templates that are too large to be parsed on this thread. */
  #parsed({ digest, files }: { digest: string; files: ConfigFile[] }): TemplateSet | undefined {
    let templates = this.#templates.get(digest);
    if (templates) return templates;
    const size = files.reduce((sum, { bytes }) => sum + bytes.length, 1);
    if (size > MAX_SPLICE_BYTES) return undefined;
    this.#templates.set(digest, (templates = new TemplateSet(files)), { size });
    return templates;
  }

  #mergeFully(render: Render, variant: NodeVariant): Cached<Layout | Unservable> {
    const { engine, perNode: cache, payloadOf } = this.#options;
    const { spec, machine } = variant;
    const overlay = overlayOf(variant);
    const content = digestOf(JSON.stringify([overlay, machine?.templates.digest]));
    const key = `${render.digest} ${spec ?? ''} ${content}`;

    const merge = async (base: Buffer): Promise<Layout | Unservable> => {
      const files = machine?.templates.files ?? [];
      const { payload, summary, findings } = await engine.overlayPayload(base, overlay, files);
      if (!payload || !summary) {
        return { reason: 'node-config-conflict', detail: errorLine(findings) };
      }
      const merged = { ...summary, bytes: asBuffer(payload) };
      const body = spec ? await inSpec(engine, merged, spec) : merged;
      if (!('bytes' in body)) return body;
      const { bytes: source, hasKernelArguments } = body;
      const [parts, slots] = [[{ start: 0, end: source.length }], findSlots(source)];
      return { source, parts, slots, hasKernelArguments, findings, key, cache, isShared: false };
    };
    return cache.getOrBuild(key, async () => {
      const base = await payloadOf(render);
      if (!('bytes' in base)) return base;
      // Full merges enter the threads' queue one at a time, so a render waits for one at most.
      return withSize(await this.#fullMerges.runExclusive('', () => merge(base.bytes)));
    });
  }
}

/** A cached layout keeps its source in memory. */
function withSize(layout: Layout | Unservable): (Layout & { size: number }) | Unservable {
  return 'source' in layout ? { ...layout, size: layout.source.length } : layout;
}

function overlayOf({ node, machine, extra }: NodeVariant): Overlay {
  return {
    hostname: node?.hostname,
    config: node?.config,
    machine: machine && { name: machine.name, variables: machine.variables },
    extra: extra?.config,
  };
}

function textLength({ config = '', machine }: Overlay): number {
  const values = Object.values(machine?.variables ?? {});
  return values.reduce((sum, value) => sum + value.length, config.length);
}
