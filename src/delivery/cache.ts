import { randomUUID } from 'node:crypto';
import { promisify } from 'node:util';
import { gzip } from 'node:zlib';
import { LRUCache } from 'lru-cache';
import type { Logger } from 'pino';
import { hasCode, messageOf } from '../base/errors.ts';
import { WorkQueue } from '../base/work-queue.ts';
import { asBuffer, type ConfigEngine, errorLine } from '../ignition/engine.ts';
import { isHostname, renameHost } from '../ignition/hostname.ts';
import { compareSpecs, type Spec } from '../ignition/spec.ts';
import type { Render } from '../pools/pool.ts';
import type { Store } from '../pools/store.ts';
import type { NodeToken } from '../pools/token-records.ts';

const compress = promisify(gzip);

/** Bodies made for one node are used once or twice, so they get little room, and not for long. */
const NODE_BODIES_BYTES = 8 * 1024 * 1024;
const NODE_BODIES_TTL_MS = 60_000;
const ENTRY_OVERHEAD_BYTES = 512;

/** Stands for every node that adds only a host name, so that a payload is validated once for all. */
export const ANY_HOST = { digest: 'any-host', hostname: randomUUID() };

/** The form in which one request needs a payload. */
export interface Variant {
  /** The newest spec that the client reads, if it says. */
  spec?: Spec | undefined;
  gzip?: boolean;
  node?: Pick<NodeToken, 'digest' | 'hostname' | 'config'> | undefined;
}

export interface Body {
  bytes: Buffer;
  spec: Spec;
  hasKernelArguments: boolean;
}

/** The payload cannot be given that form. */
export interface VariantError {
  reason: 'spec-too-old' | 'node-config-conflict';
  detail: string;
}

type Entry = Body | VariantError;

export interface CacheOptions {
  store: Store;
  engine: ConfigEngine;
  log: Logger;
  maxBytes: number;
}

type Content = Pick<NodeToken, 'hostname' | 'config'>;

/** Whether the node gets a body of its own, and not its pool's. */
export function hasOwnContent(node: Content | undefined): boolean {
  return (node?.hostname ?? node?.config) !== undefined;
}

export function addsOnlyHostname<T extends Content>(node: T): node is T & { hostname: string } {
  return node.config === undefined && isHostname(node.hostname ?? '');
}

/** Payloads ready to send. Each form is made once, and what was evicted is read from the store. */
export class PayloadCache {
  readonly #options: CacheOptions;
  readonly #shared: LRUCache<string, Entry>;
  readonly #perNode: LRUCache<string, Entry>;
  readonly #loading = new Map<string, Promise<Entry>>();

  constructor(options: CacheOptions) {
    this.#options = options;
    const sizeCalculation = (entry: Entry): number =>
      ENTRY_OVERHEAD_BYTES + ('bytes' in entry ? entry.bytes.length : 0);
    this.#shared = new LRUCache({ maxSize: options.maxBytes, sizeCalculation });
    this.#perNode = new LRUCache({
      maxSize: Math.min(options.maxBytes, NODE_BODIES_BYTES),
      ttl: NODE_BODIES_TTL_MS,
      ttlAutopurge: true,
      sizeCalculation,
    });
  }

  get bytes(): number {
    return this.#shared.calculatedSize + this.#perNode.calculatedSize;
  }

  /** Not a promise if the answer is at hand. Rejects if the store cannot give the payload. */
  get(render: Render, form: Variant = {}): Entry | Promise<Entry> {
    const { spec, gzip = false } = form;
    const node = hasOwnContent(form.node) ? form.node : undefined;
    // A node's own config may raise the spec, so only a shared body is known to fit.
    const fits = !spec || (!node && compareSpecs(spec, render.spec) >= 0);
    const wanted = { spec: fits ? undefined : spec, gzip, node };
    const key = `${render.digest} ${node?.digest ?? ''} ${wanted.spec ?? ''} ${gzip ? 'gzip' : ''}`;
    const entries = node && node !== ANY_HOST ? this.#perNode : this.#shared;

    const known = entries.get(key) ?? this.#loading.get(key);
    if (known) return known;
    const loading = this.#make(render, wanted)
      .then((entry) => (entries.set(key, entry), entry))
      .finally(() => this.#loading.delete(key));
    this.#loading.set(key, loading);
    return loading;
  }

  /**
   * Until `signal` aborts, loads each pool's payload before a node asks, so that it can be served
   * through an outage of the store, and drops those that no pool points at any more.
   */
  async follow(signal: AbortSignal): Promise<void> {
    const { index } = this.#options.store;
    const queue = new WorkQueue(signal);
    index.subscribe((name, before) => {
      const render = index.pool(name)?.render;
      if (render?.digest === before?.render?.digest) return;
      if (before?.render) this.#release(before.render.digest);
      queue.add(name);
    }, signal);
    for (const { name } of index.pools()) queue.add(name);

    await queue.consume(2, async (name) => {
      const render = index.pool(name)?.render;
      // Never at the cost of a payload that nodes did ask for.
      if (!render || this.#shared.calculatedSize + render.bytes > this.#options.maxBytes) return;
      await Promise.resolve(this.get(render)).catch(() => queue.add(name, Date.now() + 5000));
    });
  }

  #release(digest: string): void {
    if (this.#options.store.index.pools().some((pool) => pool.render?.digest === digest)) return;
    for (const key of [...this.#shared.keys()]) {
      if (key.startsWith(digest)) this.#shared.delete(key);
    }
  }

  /** Each step builds on the form before it: stored, the node's own content, older spec, gzip. */
  async #make(render: Render, { spec, gzip, node }: Variant): Promise<Entry> {
    const { engine } = this.#options;
    if (gzip) {
      const plain = await this.get(render, { spec, node });
      return 'bytes' in plain ? { ...plain, bytes: await compress(plain.bytes) } : plain;
    }
    if (node && node !== ANY_HOST && addsOnlyHostname(node)) {
      const any = await this.get(render, { spec, node: ANY_HOST });
      if (!('bytes' in any)) return any;
      return { ...any, bytes: renameHost(any.bytes, ANY_HOST.hostname, node.hostname) };
    }
    if (spec) {
      const full = await this.get(render, { node });
      if (!('bytes' in full) || compareSpecs(spec, full.spec) >= 0) return full;
      const { payload, findings } = await engine.lowerPayload(full.bytes, spec);
      if (!payload) return { reason: 'spec-too-old', detail: errorLine(findings) };
      return { ...full, spec, bytes: asBuffer(payload) };
    }
    if (node) {
      const shared = await this.get(render);
      if (!('bytes' in shared)) return shared;
      const overlay = { hostname: node.hostname, config: node.config };
      const { payload, summary, findings } = await engine.overlayPayload(shared.bytes, overlay);
      if (!payload || !summary) {
        return { reason: 'node-config-conflict', detail: errorLine(findings) };
      }
      return { ...summary, bytes: asBuffer(payload) };
    }
    const bytes = await this.#read(render.digest);
    return { bytes, spec: render.spec, hasKernelArguments: render.hasKernelArguments };
  }

  async #read(digest: string): Promise<Buffer> {
    try {
      return await this.#options.store.payloads.read(digest);
    } catch (error) {
      if (hasCode(error, 'PayloadLost')) await this.#disown(digest, error);
      throw error;
    }
  }

  /** Takes a lost payload away from its pools, and asks whichever replica renders for a new one. */
  async #disown(digest: string, cause: Error): Promise<void> {
    const { store, log } = this.#options;
    for (const { name, render } of store.index.pools()) {
      if (render?.digest !== digest) continue;
      log.error({ pool: name, digest, cause: messageOf(cause) }, 'stored payload lost');
      await store.pools.update(name, (pool) =>
        pool.render?.digest === digest && pool.render.renderedAt === render.renderedAt
          ? { render: undefined, renderRequest: randomUUID() }
          : undefined,
      );
    }
  }
}
