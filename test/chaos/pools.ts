import { createHash } from 'node:crypto';
import type { ServerProcess } from '../support/server-process.ts';
import type { Edit, Target } from './target.ts';
import { until } from './until.ts';

/** What the run knows of a pool, and so what its nodes may get. */
export interface Pool {
  name: string;
  remote: boolean;
  padding: string;
  /** All tokens are valid: the replaced ones are in their grace period. */
  tokens: string[];
  /** The text of each version, or undefined for one that is broken. */
  versions: (string | undefined)[];
  /** The newest version that every replica was seen to serve. No node may get an older one. */
  settled: number;
}

/** About 300 KB of text that stays large when compressed. */
const PADDING = createHash('shake256', { outputLength: 150_000 }).digest('hex');

/** Writes pools to the store, and keeps the record that payloads are judged by. */
export class Pools {
  readonly all = new Map<string, Pool>();
  /** When a replica first reported each payload as current, by digest. */
  readonly publishedAt = new Map<string, number>();
  readonly #target: Target;
  readonly #deadline: AbortSignal;

  constructor(target: Target, deadline: AbortSignal) {
    this.#target = target;
    this.#deadline = deadline;
  }

  get goodConfigs(): number {
    return [...this.all.values()].flatMap(({ versions }) => versions.filter(Boolean)).length;
  }

  /** Resolves as soon as the pool has a token, which may be before any replica knows of it. */
  async add(name: string, { remote = false, padding = PADDING, held = false } = {}): Promise<Pool> {
    const pool: Pool = { name, remote, padding, tokens: [], versions: [], settled: 0 };
    this.all.set(name, pool);
    await this.push(pool, { held });
    const token = () => this.#target.token(name);
    pool.tokens.push(await until(`the token of ${name}`, token, this.#deadline));
    return pool;
  }

  async push(pool: Pool, how: Pick<Edit, 'broken' | 'held'> = {}): Promise<void> {
    const { name, remote, versions, padding } = pool;
    const motd = `${name} ${versions.length}\n${padding}`;
    versions.push(how.broken ? undefined : motd);
    const write = () => this.#target.write({ pool: name, motd, remote, ...how }).then(() => true);
    await until(`a write to ${name}`, write, this.#deadline);
  }

  /** Waits for every replica to serve the latest version. */
  async settle(pool: Pool): Promise<void> {
    const latest = pool.versions.length - 1;
    for (const replica of this.#target.replicas) {
      const serves = async () => (await this.#motd(replica.server, pool)) === pool.versions[latest];
      await until(`version ${latest} of ${pool.name}`, serves, this.#deadline);
    }
    pool.settled = latest;
  }

  async #motd(server: ServerProcess, { name, tokens }: Pool): Promise<string | undefined> {
    const status = await server.pool(name);
    if (status.state !== 'ready') throw new Error(JSON.stringify(status));
    const { json } = await server.fetch(tokens[0]);
    const { digest } = (await server.pool(name)).payload;
    if (!this.publishedAt.has(digest)) this.publishedAt.set(digest, Date.now());
    const file = json.storage.files.find(({ path }: { path: string }) => path === '/etc/motd');
    const [type, data] = file.contents.source.split(',');
    return type.endsWith('base64') ? atob(data) : decodeURIComponent(data);
  }
}
