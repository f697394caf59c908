import { LRUCache } from 'lru-cache';
import { ignoreLost } from '../base/errors.ts';
import { KeyedMutex } from '../base/keyed-mutex.ts';
import { type ConfigEngine, TaskContext } from '../ignition/engine.ts';
import type { Finding } from '../ignition/finding.ts';
import type { Overlay } from '../ignition/overlay/fragment.ts';
import { checkInOf } from '../pools/check-in.ts';
import type { Machine } from '../pools/machine.ts';
import { problemOfNode } from '../pools/node-problem.ts';
import { type Pool, type Render, servedRender } from '../pools/pool.ts';
import { readPayload } from '../pools/read-payload.ts';
import type { Store } from '../pools/store.ts';
import type { NodeToken } from '../pools/token-records.ts';
import { tokenId } from '../tokens/token.ts';
import type { TemplateStore } from './template-store.ts';

/** Each batch is one task of a worker thread, and renders get their turn between batches. */
const BATCH_SIZE = 500;
/** These are the render that serves, the one that is to replace it, and one to spare. */
const RENDERS_REMEMBERED = 3;
const CAUSES_SHOWN = 3;

type Node = Machine | NodeToken;
/** A machine that fails only its boot script still gets its config, so that is judged apart too. */
export const SCOPES = ['config', 'config-and-boot'] as const;
export type Scope = (typeof SCOPES)[number];
/** A scope in which the node passed has the empty string. */
type Result = Record<Scope, string>;
type Results = WeakMap<Node, Result>;

const PASSED: Result = { config: '', 'config-and-boot': '' };

/** Tries the content of machines and node tokens against a render, each pair only once. */
export class NodeChecks {
  readonly #store: Pick<Store, 'index' | 'payloads' | 'blobs'>;
  readonly #templates: TemplateStore;
  readonly #engine: Pick<ConfigEngine, 'checkNodes'>;
  readonly #checkInConfig: string | undefined;
  readonly #byPool = new Map<string, LRUCache<string, Results>>();
  readonly #mutex = new KeyedMutex();

  /** `checkInConfig` is what the nodes of a pool with check-in get too, and so must fit as well. */
  constructor(
    store: Pick<Store, 'index' | 'payloads' | 'blobs'>,
    templates: TemplateStore,
    engine: Pick<ConfigEngine, 'checkNodes'>,
    checkInConfig?: string,
  ) {
    this.#checkInConfig = checkInConfig;
    this.#store = store;
    this.#templates = templates;
    this.#engine = engine;
  }

  /** Returns the nodes that cannot be served from one of the pool's renders, each with the cause. */
  async problems<T extends Node>(
    pool: Pool,
    render: Render,
    nodes: readonly T[],
    scope: Scope = 'config-and-boot',
  ): Promise<Map<T, string>> {
    if (nodes.length === 0) return new Map();
    const results = this.#resultsOf(pool, render);
    const unchecked = (): T[] => nodes.filter((node) => !results.has(node));
    if (unchecked().length > 0) {
      await this.#mutex.runExclusive(pool.name, () =>
        this.#check(pool, render, unchecked(), results),
      );
    }
    const failing = nodes.filter((node) => results.get(node)?.[scope]);
    return new Map(failing.map((node) => [node, results.get(node)?.[scope] ?? '']));
  }

  /** Returns the machines, of any pools, that cannot be served from what their pool serves now. */
  async servedProblems(machines: Machine[], scope?: Scope): Promise<Map<Machine, string>> {
    const all = new Map<Machine, string>();
    for (const name of new Set(machines.map((machine) => machine.pool))) {
      const ofPool = machines.filter((machine) => machine.pool === name);
      const pool = this.#store.index.pool(name);
      const render = servedRender(pool);
      const problems =
        pool && render && (await this.problems(pool, render, ofPool, scope).catch(ignoreLost));
      for (const machine of ofPool) {
        const problem = problems
          ? problems.get(machine)
          : `${labelOf(machine)}: pool ${name} has no payload`;
        if (problem) all.set(machine, problem);
      }
    }
    return all;
  }

  forget(poolName: string): void {
    this.#byPool.delete(poolName);
  }

  #resultsOf(pool: Pool, { key, digest }: Render): Results {
    const { name } = pool;
    const id = `${key} ${digest} ${checkInOf(pool) !== undefined}`;
    const renders = this.#byPool.get(name) ?? new LRUCache({ max: RENDERS_REMEMBERED });
    const results = renders.get(id) ?? new WeakMap<Node, Result>();
    this.#byPool.set(name, renders.set(id, results));
    return results;
  }

  async #check(pool: Pool, render: Render, nodes: Node[], results: Results): Promise<void> {
    if (nodes.length === 0) return;
    const { files } = await this.#templates.get(pool, render);
    const payload = await readPayload(this.#store, render.digest);
    const extra = checkInOf(pool) && this.#checkInConfig;
    const context = new TaskContext(pool.name);
    for (let start = 0; start < nodes.length; start += BATCH_SIZE) {
      const batch = nodes.slice(start, start + BATCH_SIZE);
      const overlays = batch.map((node) => ({ ...overlayOf(node), extra }));
      const findings = await this.#engine.checkNodes(payload, files, overlays, context);
      for (const [at, node] of batch.entries()) {
        results.set(node, resultOf(node, findings[at] ?? []));
      }
    }
  }
}

function resultOf(node: Node, findings: Finding[]): Result {
  const { errors, getsConfig } = problemOfNode(findings);
  if (errors.length === 0) return PASSED;
  const problem = `${labelOf(node)}: ${errors.join('; ')}`;
  return { config: getsConfig ? '' : problem, 'config-and-boot': problem };
}

function overlayOf(node: Node): Overlay {
  return 'name' in node ? { machine: node } : { hostname: node.hostname, config: node.config };
}

function labelOf(node: Node): string {
  return 'name' in node ? `machine ${node.name}` : `token ${tokenId(node.digest)}`;
}

/** Gives a count and the first causes, such as `12 machines: …; …; …; and 9 more`. */
export function summarizeProblems(causes: string[], noun: string): string {
  const shown = causes.length > CAUSES_SHOWN ? firstDistinct(causes) : causes;
  const more = causes.length > shown.length ? [`and ${causes.length - shown.length} more`] : [];
  const listed = [...shown, ...more].join('; ');
  return `${causes.length} ${noun}${causes.length === 1 ? '' : 's'}: ${listed}`;
}

/** One mistake in a template gives every machine the same cause, which would hide any other. */
function firstDistinct(causes: string[]): string[] {
  const byText = new Map<string, string>();
  for (const cause of causes) {
    const text = cause.replace(/^machine \S+: /, '');
    if (!byText.has(text)) byText.set(text, cause);
    if (byText.size === CAUSES_SHOWN) break;
  }
  return [...byText.values()];
}
