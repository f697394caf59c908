import { filesIn } from '../support/configs.ts';
import { paddingOf, templateFor } from './configs.ts';
import type { Identity } from './entitlement.ts';
import type { Edit, PoolSettings, Target } from './target.ts';
import { Timeline } from './timeline.ts';
import { until } from './until.ts';

/** What the run knows of a pool, and so what its nodes may get. */
export interface Pool {
  name: string;
  remote: boolean;
  padding: string;
  hasTemplate: boolean;
  settings: PoolSettings;
  /** All tokens are valid: the replaced ones are in their grace period. */
  tokens: string[];
  /** The text of each version, or undefined for one that is broken. */
  versions: (string | undefined)[];
  /** The version that nodes other than canaries get. */
  serving: Timeline<number>;
  pinned: boolean;
}

type PoolOptions = Partial<Pick<Pool, 'remote' | 'padding' | 'hasTemplate' | 'settings'>>;

interface PushOptions extends Pick<Edit, 'broken' | 'held'> {
  /** The template names a column that the inventory lacks. */
  brokenTemplate?: boolean;
}

const PADDING = paddingOf(300_000);

/** The identity of a node that holds one of the pool's tokens, by default its newest. */
export function nodeOf(pool: Pool, token = pool.tokens[pool.tokens.length - 1]): Identity {
  return { token, placement: new Timeline({ pool }) };
}

/** Writes pools to the store, and keeps the record that payloads are judged by. */
export class Pools {
  readonly all = new Map<string, Pool>();
  /** When a replica first reported each payload as current or as the candidate, by digest. */
  readonly publishedAt = new Map<string, number>();
  /** How many distinct payloads and templates a server may have stored. */
  readonly written = { payloads: 0, templates: 0 };
  readonly #target: Target;
  readonly #deadline: AbortSignal;

  constructor(target: Target, deadline: AbortSignal) {
    this.#target = target;
    this.#deadline = deadline;
  }

  named(name: string): Pool {
    const pool = this.all.get(name);
    if (!pool) throw new Error(`the run has no pool ${name}`);
    return pool;
  }

  /** Resolves as soon as the pool has a token, which may be before any replica knows of it. */
  async add(name: string, { held, ...options }: PoolOptions & PushOptions = {}): Promise<Pool> {
    const pool: Pool = {
      name,
      remote: false,
      padding: PADDING,
      hasTemplate: false,
      settings: {},
      ...options,
      tokens: [],
      versions: [],
      serving: new Timeline(0),
      pinned: false,
    };
    this.all.set(name, pool);
    await this.push(pool, { held });
    const token = () => this.#target.token(name);
    pool.tokens.push(await until(`the token of ${name}`, token, this.#deadline));
    return pool;
  }

  /** Writes a new version of the pool's config and template, and resolves to its number. */
  async push(pool: Pool, { brokenTemplate, ...how }: PushOptions = {}): Promise<number> {
    const { name, remote, versions, padding, settings } = pool;
    const version = versions.length;
    const motd = `${name} ${version}\n${padding}`;
    const column = brokenTemplate ? 'absent' : undefined;
    const template = pool.hasTemplate ? templateFor(name, version, column) : undefined;
    const isGood = !how.broken && !brokenTemplate;
    versions.push(isGood ? motd : undefined);
    if (isGood && !settings.publish && !pool.pinned) pool.serving.allow(version);
    if (!how.broken) this.written.payloads++;
    if (isGood && template) this.written.templates++;

    const edit = { pool: name, motd, remote, template, settings, ...how };
    const write = () => this.#target.write(edit).then(() => true);
    await until(`a write to ${name}`, write, this.#deadline);
    return version;
  }

  /** Waits for every replica to serve the version that was allowed last. */
  async settle(pool: Pool): Promise<void> {
    const { name, versions, serving } = pool;
    for (const replica of this.#target.replicas) {
      const serves = async () => {
        const { server } = replica;
        const status = await server.pool(name);
        if (status.state !== 'ready') throw new Error(JSON.stringify(status));
        const files = filesIn((await server.fetch(pool.tokens[0])).bytes);
        this.notePublished((await server.pool(name)).payload.digest);
        return files['/etc/motd'] === versions[serving.latest];
      };
      await until(`version ${serving.latest} of ${name}`, serves, this.#deadline);
    }
    serving.settle();
  }

  notePublished(digest: string): void {
    if (!this.publishedAt.has(digest)) this.publishedAt.set(digest, Date.now());
  }
}
