import { LRUCache } from 'lru-cache';
import type { Pool, Render } from '../pools/pool.ts';
import type { PayloadStore } from '../pools/store.ts';
import {
  decodeTemplates,
  encodeTemplates,
  NO_TEMPLATES,
  type Templates,
  templatesDigest,
  templatesOfSource,
} from '../pools/templates.ts';

const CACHE_BYTES = 64 * 1024 * 1024;

/** Keeps the templates of each render in a blob, so that they outlast an edit and a restart. */
export class TemplateStore {
  readonly #blobs: PayloadStore;
  readonly #loaded = new LRUCache<string, Templates>({ maxSize: CACHE_BYTES });
  readonly #loading = new Map<string, Promise<Templates>>();
  /** A source is replaced before its render is, and the machines must be served in between. */
  readonly #lastOfPool = new Map<string, Templates>();

  constructor(blobs: PayloadStore) {
    this.#blobs = blobs;
  }

  /** Returns the templates of one of a pool's renders. It is a promise only if they must be read. */
  get(pool: Pool, render: Render): Templates | Promise<Templates> {
    const digest = templatesDigest(render);
    if (!digest) return NO_TEMPLATES;
    const last = this.#lastOfPool.get(pool.name);
    if (last?.digest === digest) return last;
    const current = templatesOfSource(pool.source);
    return current.digest === digest ? current : (this.#loaded.get(digest) ?? this.#load(digest));
  }

  /** Stores the templates that the pool has now, if it has any. */
  async put({ source }: Pool): Promise<void> {
    const { digest, files } = templatesOfSource(source);
    if (digest) await this.#blobs.put(digest, encodeTemplates(files));
  }

  /** Keeps the templates that a pool serves in memory, if its source still has them. */
  observe(name: string, pool: Pool | undefined): void {
    const digest = pool?.render && templatesDigest(pool.render);
    if (this.#lastOfPool.get(name)?.digest === digest) return;
    const current = pool && templatesOfSource(pool.source);
    if (current && current.digest === digest) this.#lastOfPool.set(name, current);
    else this.#lastOfPool.delete(name);
  }

  /** Stores again the templates that pools serve from memory and whose blob is gone. */
  async restore(): Promise<void> {
    if (this.#lastOfPool.size === 0) return;
    const stored = new Set(await this.#blobs.list());
    for (const { digest, files } of this.#lastOfPool.values()) {
      if (!stored.has(digest)) await this.#blobs.put(digest, encodeTemplates(files));
    }
  }

  #load(digest: string): Promise<Templates> {
    const read = async (): Promise<Templates> => {
      const blob = await this.#blobs.read(digest);
      const templates = { digest, files: decodeTemplates(blob) };
      this.#loaded.set(digest, templates, { size: blob.length });
      return templates;
    };
    const loading = this.#loading.get(digest) ?? read().finally(() => this.#loading.delete(digest));
    this.#loading.set(digest, loading);
    return loading;
  }
}
