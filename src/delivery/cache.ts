import { hasCode } from '../base/errors.ts';
import { WorkQueue } from '../base/work-queue.ts';
import type { ConfigEngine } from '../ignition/engine.ts';
import { compareSpecs, type Spec } from '../ignition/spec.ts';
import type { PoolIndex } from '../pools/pool-index.ts';
import { type Render, servedRender } from '../pools/pool.ts';
import type { PayloadStore } from '../pools/store.ts';
import { BodyCache, type Cached, ENTRY_OVERHEAD_BYTES } from './body-cache.ts';
import type { NodeBodies } from './node-bodies.ts';
import {
  type BodyResult,
  gzipped,
  hasOwnContent,
  inSpec,
  type NodeBodyResult,
  type NodeVariant,
  type Variant,
} from './variants.ts';

/** A body that is merged in full for one node is used once or twice, so it is not kept for long. */
const NODE_BODIES_BYTES = 8 * 1024 * 1024;
const NODE_BODIES_TTL_MS = 60_000;

export interface CacheOptions {
  store: { index: PoolIndex; payloads: Pick<PayloadStore, 'read'> };
  engine: ConfigEngine;
  maxBytes: number;
  /** Is called once for each payload of a pool that can never be cached. */
  onTooLarge?: (pool: string, bytes: number) => void;
  /** Is awaited when a stored payload turns out to be gone or damaged, before the read rejects. */
  onPayloadLost: (digest: string, cause: Error) => Promise<void>;
}

/** Holds response bodies. Each variant is built once, and an evicted one is rebuilt on demand. */
export class PayloadCache {
  readonly #options: CacheOptions;
  readonly #shared: BodyCache;
  readonly #perNode: BodyCache;
  #nodeBodies: NodeBodies | undefined;
  readonly #reading = new Set<string>();

  constructor(options: CacheOptions) {
    this.#options = options;
    this.#shared = new BodyCache(options.maxBytes);
    const perNodeBytes = Math.min(options.maxBytes, NODE_BODIES_BYTES);
    this.#perNode = new BodyCache(perNodeBytes, NODE_BODIES_TTL_MS);
  }

  get bytes(): number {
    return this.#shared.calculatedSize + this.#perNode.calculatedSize;
  }

  /** Whether the bodies of this payload are waiting for the store. */
  isReading({ digest }: Render): boolean {
    return this.#reading.has(digest);
  }

  /** Returns the body that a pool's nodes share. Rejects if the store cannot give the payload. */
  get(render: Render, { spec, gzip = false }: Variant = {}): Cached<BodyResult> {
    const olderSpec = spec && compareSpecs(spec, render.spec) < 0 ? spec : undefined;
    return this.#sharedBody(render, olderSpec, gzip);
  }

  /** Returns what one node is sent, which is the shared body if it has no content of its own. */
  forNode(render: Render, variant: NodeVariant): Cached<NodeBodyResult> {
    if (variant.machine ?? variant.extra ?? hasOwnContent(variant.node)) {
      if (this.#nodeBodies) return this.#nodeBodies.get(render, variant);
      return this.#loadNodeBodies().then((bodies) => bodies.get(render, variant));
    }
    const body = this.get(render, variant);
    return body instanceof Promise ? body.then(inOneChunk) : inOneChunk(body);
  }

  /**
   * Until `signal` aborts, loads each pool's payload before a node asks, so that it can be served
   * through an outage of the store, and drops the payloads that no pool serves any more.
   */
  async preload(signal: AbortSignal): Promise<void> {
    const { index } = this.#options.store;
    const queue = new WorkQueue(signal);
    index.subscribe((name, before) => {
      const digest = servedRender(before)?.digest;
      if (digest === servedRender(index.pool(name))?.digest) return;
      if (digest) this.#evictIfUnserved(digest);
      queue.add(name);
    }, signal);
    for (const { name } of index.pools()) queue.add(name);

    await queue.reconcile({ concurrency: 2, maxDelayMs: 5000 }, async (name) => {
      const render = servedRender(index.pool(name));
      if (render && render.bytes + ENTRY_OVERHEAD_BYTES > this.#options.maxBytes) {
        this.#options.onTooLarge?.(name, render.bytes);
        return;
      }
      // Preloading must never evict a payload that nodes did ask for.
      const freeBytes = this.#options.maxBytes - this.#shared.calculatedSize;
      if (render && render.bytes <= freeBytes) await this.get(render);
    });
  }

  #sharedBody(render: Render, spec: Spec | undefined, gzip: boolean): Cached<BodyResult> {
    const { digest, hasKernelArguments } = render;
    return this.#shared.getOrBuild(`${digest} ${spec ?? ''} ${gzip ? 'gzip' : ''}`, async () => {
      if (gzip) return gzipped(await this.get(render, { spec }));
      if (spec) return inSpec(this.#options.engine, await this.get(render), spec);
      return { bytes: await this.#read(digest), spec: render.spec, hasKernelArguments };
    });
  }

  /** The parsers and rules take memory, so this thread loads them only when a node needs them. */
  async #loadNodeBodies(): Promise<NodeBodies> {
    const { NodeBodies } = await import('./node-bodies.ts');
    return (this.#nodeBodies ??= new NodeBodies({
      engine: this.#options.engine,
      shared: this.#shared,
      perNode: this.#perNode,
      payloadOf: (render) => this.get(render),
    }));
  }

  async #read(digest: string): Promise<Buffer> {
    this.#reading.add(digest);
    try {
      return await this.#options.store.payloads.read(digest);
    } catch (error) {
      if (hasCode(error, 'PayloadLost')) await this.#options.onPayloadLost(digest, error);
      throw error;
    } finally {
      this.#reading.delete(digest);
    }
  }

  #evictIfUnserved(digest: string): void {
    const pools = this.#options.store.index.pools();
    if (pools.some((pool) => servedRender(pool)?.digest === digest)) return;
    for (const key of [...this.#shared.keys()]) {
      if (key.startsWith(digest)) this.#shared.delete(key);
    }
  }
}

function inOneChunk(body: BodyResult): NodeBodyResult {
  if (!('bytes' in body)) return body;
  return {
    chunks: [body.bytes],
    ownBytes: 0,
    findings: [],
    hasKernelArguments: body.hasKernelArguments,
  };
}
