import { isDeepStrictEqual } from 'node:util';
import type { Logger } from 'pino';
import { messageOf } from '../base/errors.ts';
import { WorkQueue } from '../base/work-queue.ts';
import type { Machine } from '../pools/machine.ts';
import type { NamespaceOf } from '../pools/namespace-of.ts';
import type { PoolIndex } from '../pools/pool-index.ts';
import { type Pool, servedRender } from '../pools/pool.ts';
import type { NodeToken } from '../pools/token-records.ts';
import { nodeTokenState } from '../tokens/node-token.ts';
import { type NodeChecks, summarizeProblems } from './checks.ts';

/** Many tokens that are created in a row cause only one pass over their pool. */
const TOKEN_DELAY_MS = 1000;

interface PoolReport {
  render: Pool['render'];
  machines: readonly Machine[];
  machineProblems: Map<Machine, string>;
  tokenProblems: Map<NodeToken, string>;
}

/** Finds, before they ask, the machines and node tokens that cannot be served. Each replica has one. */
export class NodeReport {
  readonly #index: PoolIndex;
  readonly #checks: NodeChecks;
  readonly #log: Logger;
  readonly #byPool = new Map<string, PoolReport>();
  /** The pools whose render or machines are newer than their report. */
  readonly #outdated = new Set<string>();

  constructor(index: PoolIndex, checks: NodeChecks, log: Logger) {
    this.#index = index;
    this.#checks = checks;
    this.#log = log;
  }

  get isCurrent(): boolean {
    return this.#outdated.size === 0;
  }

  async run(signal: AbortSignal, namespaceOf?: NamespaceOf): Promise<void> {
    const queue = new WorkQueue(signal, namespaceOf);
    const onChange = (name: string): void => {
      if (this.#isOutdated(name)) this.#outdated.add(name);
      queue.addAfter(name, this.#outdated.has(name) ? 0 : TOKEN_DELAY_MS);
    };
    this.#index.subscribe(onChange, signal);
    for (const { name } of this.#index.pools()) onChange(name);
    const onFirstFailure = (pool: string, error: unknown): void =>
      this.#log.warn(
        { pool, cause: messageOf(error) },
        'machines and tokens not checked; retrying',
      );
    await queue.reconcile({ concurrency: 2, maxDelayMs: 30_000, onFirstFailure }, (name) =>
      // No status call should wait for a check that cannot be made.
      this.#update(name).catch((error: unknown) => {
        this.#outdated.delete(name);
        throw error;
      }),
    );
  }

  /** Says why the machine would get a 503 although its pool has a payload. */
  problemOf(machine: Machine): string | undefined {
    return this.#byPool.get(machine.pool)?.machineProblems.get(machine);
  }

  /** Returns lines for the pool's status. */
  warnings(poolName: string): string[] {
    const { machineProblems = [], tokenProblems = [] } = this.#byPool.get(poolName) ?? {};
    const ofMachines = [...machineProblems].map(([, cause]) => cause);
    const ofTokens = [...tokenProblems]
      .filter(([{ digest }]) => isLive(this.#index.nodeToken(digest)))
      .map(([, cause]) => cause);
    return Object.entries({ machine: ofMachines, 'node token': ofTokens })
      .filter(([, causes]) => causes.length > 0)
      .map(([noun, causes]) => `warning: cannot serve ${summarizeProblems(causes, noun)}`);
  }

  #isOutdated(name: string): boolean {
    const report = this.#byPool.get(name);
    const render = servedRender(this.#index.pool(name));
    if (!isDeepStrictEqual(render, report?.render)) return true;
    return report !== undefined && report.machines !== this.#index.machines.ofPool(name);
  }

  async #update(name: string): Promise<void> {
    const pool = this.#index.pool(name);
    const render = servedRender(pool);
    if (pool && render) {
      const machines = this.#index.machines.ofPool(name);
      const tokens = this.#index
        .nodeTokens(name)
        .filter(
          (token) => token.config !== undefined && token.poolUid === pool.uid && isLive(token),
        );
      const machineProblems = await this.#checks.problems(pool, render, machines);
      const tokenProblems = await this.#checks.problems(pool, render, tokens);
      const before = this.warnings(name);
      this.#byPool.set(name, { render, machines, machineProblems, tokenProblems });
      for (const cause of this.warnings(name).filter((line) => !before.includes(line))) {
        this.#log.warn({ pool: name, cause }, 'some nodes cannot be served');
      }
    } else {
      this.#byPool.delete(name);
      this.#checks.forget(name);
    }
    if (!this.#isOutdated(name)) this.#outdated.delete(name);
  }
}

function isLive(token: NodeToken | undefined): boolean {
  return token !== undefined && nodeTokenState(token, Date.now()) === 'live';
}
