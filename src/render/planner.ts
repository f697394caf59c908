import { digestOf } from '../base/digest.ts';
import { messageOf } from '../base/errors.ts';
import { taggedKey } from '../pools/failure-tag.ts';
import type { PoolIndex } from '../pools/pool-index.ts';
import type { Failure, Pool } from '../pools/pool.ts';
import type { MergeSource, PodSource, Source, UrlSource } from '../pools/source.ts';
import { keyWithTemplates, templatesOfSource } from '../pools/templates.ts';
import { liveBindings } from '../tokens/binding.ts';
import { type Plan, type Renderer, RenderError, renderKey } from './renderer.ts';
import { unloadedPlan } from './unloaded-plan.ts';

export interface Renderers {
  merge: Renderer<MergeSource>;
  url: Renderer<UrlSource>;
  /** Only a server that runs in Kubernetes has one. */
  pod?: Renderer<PodSource>;
}

/**
 * Turns each pool's source into a plan. A pool that cannot even be planned gets a plan that fails,
 * so that every kind of failure is reported and retried in one way.
 */
export class RenderPlanner {
  readonly #index: PoolIndex;
  readonly #renderers: Renderers;
  #bySource = new WeakMap<Source, Plan>();

  constructor(index: PoolIndex, renderers: Renderers, signal: AbortSignal) {
    this.#index = index;
    this.#renderers = renderers;
    // This listener is the renderer's first, so later ones see no outdated plan.
    renderers.pod?.subscribe?.(() => (this.#bySource = new WeakMap()), signal);
  }

  /** Returns undefined for a pool that is missing, or has not been read yet. */
  planFor(pool: Pool): Plan | undefined {
    const { source } = pool;
    if (source.kind === 'missing' || source.kind === 'unread') return undefined;
    const problem = pool.tokenProblem ?? this.#sharedTokenProblem(pool);
    if (problem) return failingPlan('token', invalid(problem));

    const plan = this.#bySource.get(source) ?? withTemplates(this.#plan(source), source);
    this.#bySource.set(source, plan);
    return plan;
  }

  /** `listener` is called when plans may have changed although no pool did. */
  subscribe(listener: () => void, signal: AbortSignal): void {
    this.#renderers.pod?.subscribe?.(listener, signal);
  }

  /** Runs the renderers' background work for one term as leader. Resolves when the term has ended. */
  async runAsLeader(term: AbortSignal): Promise<void> {
    await this.#renderers.pod?.runAsLeader?.(term);
  }

  #plan(source: Exclude<Source, { kind: 'missing' | 'unread' }>): Plan {
    const { merge, url, pod } = this.#renderers;
    try {
      if (source.kind === 'merge') return merge.plan(source);
      if (source.kind === 'unloaded') return unloadedPlan(source.key, this.#index, merge);
      if (source.kind === 'url') return url.plan(source);
      if (source.kind === 'invalid') {
        throw new RenderError(source.code ?? 'InvalidConfig', source.message, { tag: source.tag });
      }
      if (!pod) throw invalid('this server has no pod renderer');
      return pod.plan(source);
    } catch (error) {
      return failingPlan('input', error instanceof RenderError ? error : invalid(messageOf(error)));
    }
  }

  #sharedTokenProblem({ name, keyring }: Pool): string | undefined {
    if (!keyring.current) return undefined;
    const bindings = liveBindings(this.#index, digestOf(keyring.current.secret), Date.now());
    const other = bindings.find(({ pool }) => pool.name !== name);
    return other && `pool ${other.pool.name} has the same token, so it is served for neither`;
  }
}

/** Returns the failure of rendering an invalid source, for a store that cannot write it down. */
export function failureOfInvalid(message: string): Failure {
  const error = invalid(message);
  return { key: failingPlan('input', error).key, code: error.code, stage: 'input', message };
}

function withTemplates(plan: Plan, source: Source): Plan {
  const key = keyWithTemplates(plan.key, templatesOfSource(source));
  return key === plan.key ? plan : { ...plan, key };
}

function invalid(message: string): RenderError {
  return new RenderError('InvalidConfig', message);
}

function failingPlan(stage: string, { code, message, tag }: RenderError): Plan {
  return {
    key: taggedKey(renderKey('failure', code, message), tag),
    cost: 'local',
    // eslint-disable-next-line @typescript-eslint/require-await -- the shape of every render
    async *render() {
      yield { name: stage };
      // The failure is permanent, because a change of input gives another plan.
      throw new RenderError(code, message, { permanent: true });
    },
  };
}
