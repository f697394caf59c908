import { TaskContext } from '../../../ignition/engine.ts';
import type { ConfigFile } from '../../../ignition/folder.ts';
import type { Inspection } from '../../../ignition/inspect.ts';
import type { KubeClient } from '../../../kube/client.ts';
import { hasStatus } from '../../../kube/errors.ts';
import { sourceOfSpec } from '../../../pools/ignition-pool/source.ts';
import { parseSpec, type PoolSpec } from '../../../pools/ignition-pool/spec.ts';
import type { Source } from '../../../pools/source.ts';
import { unloadIfLarge } from '../../unloaded-source.ts';
import { forbidden } from './forbidden.ts';
import { type Includes, readIncludes } from './includes.ts';
import type { ObjectWatches, Subscription } from './object-watches.ts';
import { generationOf, type IgnitionPool, type IncludedVersion, type Problem } from './object.ts';
import type { OwnSecrets } from './own-secrets.ts';
import type { PoolWatch } from './pool-watch.ts';

const UNREAD: Source = { kind: 'unread' };

/** One generation of a pool, with the versions of its includes, and the source that they gave. */
export interface Inputs {
  generation: string;
  includes: IncludedVersion[];
  source: Source;
  /** Why the inputs could not all be read. The source then says the same. */
  problem?: Problem | undefined;
}

export interface InputReaderOptions {
  client: KubeClient;
  pools: PoolWatch;
  watches: ObjectWatches;
  ownSecrets: OwnSecrets;
  /** Parses the files that name other files. */
  inspect: (file: ConfigFile, context: TaskContext) => Promise<Inspection>;
  /** Called when an object that a pool includes may have changed. */
  onChange: (name: string) => void;
}

/** Reads IgnitionPools with their includes, and watches the includes of each pool that it has read. */
export class InputReader {
  readonly #options: InputReaderOptions;
  readonly #subscriptions = new Map<string, Subscription>();

  constructor(options: InputReaderOptions) {
    this.#options = options;
  }

  /** Gives `before` if nothing has changed. Rejects if the API server does not answer. */
  async read(name: string, before: Inputs | undefined): Promise<Inputs | undefined> {
    const { pools, watches, onChange } = this.#options;
    const pool = await pools.read(name);
    const { spec, problem } = parseSpec(pool?.spec);
    const earlier = this.#subscriptions.get(name);
    // The watch must begin before the read, or a change in between would be missed.
    const subscription =
      pool && watches.subscribe(pool.metadata.namespace, spec?.include ?? [], () => onChange(name));
    if (subscription) this.#subscriptions.set(name, subscription);
    else this.#subscriptions.delete(name);
    earlier?.end();
    if (!pool) return undefined;

    const includes = spec
      ? await this.#readIncludes(pool, spec, subscription)
      : { objects: [], versions: [], problem: { reason: 'InvalidConfig', message: problem } };
    const inputs = {
      generation: generationOf(pool),
      includes: includes.versions,
      problem: includes.problem,
    };
    if (before && fingerprint(before) === fingerprint(inputs)) return before;
    const source = await this.#sourceOf(name, pool, spec, includes);
    const load = (): Promise<Source> => this.#readAgain(name).catch(() => UNREAD);
    return { ...inputs, source: unloadIfLarge(source, load) };
  }

  /** Reads a large pool for a render, since its files are not kept. This changes no watch. */
  async #readAgain(name: string): Promise<Source> {
    const pool = await this.#options.pools.read(name);
    const { spec } = parseSpec(pool?.spec);
    if (!pool || !spec) return UNREAD;
    return this.#sourceOf(name, pool, spec, await this.#readIncludes(pool, spec));
  }

  async #readIncludes(
    { metadata: { namespace } }: IgnitionPool,
    { include }: PoolSpec,
    subscription?: Subscription,
  ): Promise<Includes> {
    const { client, ownSecrets } = this.#options;
    try {
      await subscription?.ready();
      return await readIncludes(client, namespace, include, ownSecrets);
    } catch (error) {
      if (!hasStatus(error, 403)) throw error;
      return { objects: [], versions: include, problem: forbidden(namespace, error) };
    }
  }

  async #sourceOf(
    name: string,
    { metadata }: IgnitionPool,
    spec: PoolSpec | undefined,
    { objects, problem }: Includes,
  ): Promise<Source> {
    const inspect = (file: ConfigFile) => this.#options.inspect(file, new TaskContext(name));
    if (spec && !problem) return sourceOfSpec(metadata.name, spec, objects, inspect);
    return {
      kind: 'invalid',
      renderer: 'merge',
      message: problem?.message ?? '',
      checkIn: spec?.checkIn,
      ...(problem?.reason !== 'InvalidConfig' && { code: 'InputMissing' }),
    };
  }
}

function fingerprint({ generation, includes, problem }: Omit<Inputs, 'source'>): string {
  return JSON.stringify([generation, includes, problem]);
}
