import { isDeepStrictEqual } from 'node:util';
import type { Logger } from 'pino';
import { ignoreLost, messageOf } from '../base/errors.ts';
import { KeyedMutex } from '../base/keyed-mutex.ts';
import { WorkQueue } from '../base/work-queue.ts';
import { errorLines } from '../ignition/engine.ts';
import { checkInOf } from '../pools/check-in.ts';
import type { Machine } from '../pools/machine.ts';
import { type Failure, type Pool, type Render, servedRender } from '../pools/pool.ts';
import type { Store } from '../pools/store.ts';
import type { PublishGate } from '../render/publish.ts';
import { type NodeChecks, type Scope, SCOPES, summarizeProblems } from './checks.ts';
import { type Inventory, type InventoryRow, unknownPools } from './inventory/inventory.ts';
import { inventoryInputs, type InventoryProgress } from './progress.ts';
import type { StoredInventory } from './stored-inventory.ts';
import type { TemplateStore } from './template-store.ts';

const INVENTORY = 'inventory';

export interface MachineControllerOptions {
  store: Pick<Store, 'index' | 'payloads'>;
  inventory: StoredInventory;
  templates: TemplateStore;
  checks: NodeChecks;
  log: Logger;
  /** Yields the inventory file as it is now and after each change; undefined if there is none. */
  followFile: (signal: AbortSignal) => AsyncIterable<Inventory | undefined>;
}

/** Whether a render is refused, and what that rests on besides the pool's machines. */
interface Verdict {
  inputs: [next: Render, served: Render, hasCheckIn: boolean];
  wanted: Map<string, Machine>;
  refusal: Failure | undefined;
}

/**
 * Keeps every machine that works working, for one term as leader. A changed row is put in force
 * only if it fits the pool's render, and a render is published only if it fits the pool's machines.
 */
export class MachineController implements PublishGate {
  /** Whether the inventory file has been read and acted on since the term began. */
  caughtUp = false;
  readonly #options: MachineControllerOptions;
  readonly #signal: AbortSignal;
  /** A row and a render that each fit what is in force may not fit each other, so they take turns. */
  readonly #turns = new KeyedMutex();
  readonly #listeners = new Set<() => void>();
  /** A refused render is offered again at each change of a token, which must not try every machine. */
  readonly #verdicts = new WeakMap<readonly Machine[], Verdict>();
  #file: Inventory | undefined;
  /** The rows of the file, while it has no errors. */
  #wanted = new Map<string, Machine>();
  /** How often the inventory was queued, and how many of those times it has been judged for. */
  #queued = 0;
  #judged = -1;
  /** The pools whose render has been refused since the inventory was last judged. */
  #refused = new Set<string>();

  constructor(options: MachineControllerOptions, signal: AbortSignal) {
    this.#options = options;
    this.#signal = signal;
  }

  /** There is work left until the renders that were refused have been tried with the new rows too. */
  get progress(): InventoryProgress {
    const { index } = this.#options.store;
    const awaitsRetry = ({ name, source, failure }: Pool): boolean =>
      failure?.stage === 'machines' && source.kind !== 'missing' && !this.#refused.has(name);
    const isDone = this.#judged === this.#queued && !index.pools().some(awaitsRetry);
    return { judged: isDone ? inventoryInputs(this.#file?.digest, index) : undefined };
  }

  /** Resolves when the term has ended. */
  async run(): Promise<void> {
    const { store, log, followFile } = this.#options;
    const queue = new WorkQueue(this.#signal);
    const enqueue = (): void => {
      this.#queued++;
      queue.add(INVENTORY);
    };
    const judge = async (): Promise<void> => {
      const queued = this.#queued;
      await this.#reconcile();
      this.#judged = queued;
    };
    store.index.subscribe((name, before) => {
      const pool = store.index.pool(name);
      const changed =
        !pool !== !before || !isDeepStrictEqual(servedRender(pool), servedRender(before));
      if (this.#file && changed) enqueue();
    }, this.#signal);
    const onFirstFailure = (_key: string, error: unknown): void =>
      log.warn({ cause: messageOf(error) }, 'inventory not stored; retrying');
    const reconciling = queue.reconcile({ concurrency: 1, maxDelayMs: 5000, onFirstFailure }, () =>
      this.#turns.runExclusive(INVENTORY, judge).finally(() => (this.caughtUp = true)),
    );
    for await (const file of followFile(this.#signal)) {
      this.#file = file;
      enqueue();
    }
    await reconciling;
  }

  subscribe(listener: () => void): void {
    this.#listeners.add(listener);
  }

  async admit(
    pool: Pool,
    render: Render,
    write: (refusal?: Failure) => Promise<void>,
  ): Promise<void> {
    const { store, templates } = this.#options;
    const decideAndWrite = async (): Promise<void> => {
      const refused = this.#refused;
      const refusal = await this.#refusal(pool, render);
      if (refusal) {
        await write(refusal);
        refused.add(pool.name);
        return;
      }
      // A payload that was refused for long enough has been collected as garbage.
      if (pool.failure?.stage === 'machines') await store.payloads.read(render.digest);
      await templates.put(pool);
      return write();
    };
    await this.#loadInventory();
    if (store.index.machines.ofPool(pool.name).length === 0) return decideAndWrite();
    // The results of this first pass are remembered, which keeps the turn short for other pools.
    await this.#refusal(pool, render);
    return this.#turns.runExclusive(INVENTORY, decideAndWrite);
  }

  /** Returns why `render` must not be published: it breaks machines that the served one does not. */
  async #refusal(pool: Pool, render: Render): Promise<Failure | undefined> {
    const { index } = this.#options.store;
    const served = servedRender(index.pool(pool.name));
    if (!served) return undefined;
    const machines = index.machines.ofPool(pool.name);
    const inputs: Verdict['inputs'] = [render, served, checkInOf(pool) !== undefined];
    const wanted = this.#wanted;
    const last = this.#verdicts.get(machines);
    if (last?.wanted === wanted && isDeepStrictEqual(last.inputs, inputs)) return last.refusal;
    const refusal = await this.#findRefusal(pool, render);
    this.#verdicts.set(machines, { inputs, wanted, refusal });
    return refusal;
  }

  async #findRefusal(pool: Pool, render: Render): Promise<Failure | undefined> {
    const broken = new Map<Machine, string>();
    for (const scope of SCOPES) {
      for (const [machine, cause] of await this.#brokenBy(pool, render, scope)) {
        broken.set(machine, cause);
      }
    }
    if (broken.size === 0) return undefined;
    const summary = summarizeProblems([...broken.values()], 'machine');
    const message = `not published, because it would break ${summary}`;
    return { key: render.key, code: 'InvalidConfig', stage: 'machines', message };
  }

  /** Returns the machines that work now and would not with `render`, each with the cause. */
  async #brokenBy(pool: Pool, render: Render, scope: Scope): Promise<Map<Machine, string>> {
    const { store, checks } = this.#options;
    const machines = store.index.machines.ofPool(pool.name);
    const problems = await checks.problems(pool, render, machines, scope);
    const failing = await this.#working([...problems.keys()], scope);
    // One commit may change a template and the rows together, and each fits only the other.
    const newest = new Map(
      failing.map((machine) => {
        const wanted = this.#wanted.get(machine.name);
        return [wanted?.pool === pool.name ? wanted : machine, machine];
      }),
    );
    const remaining = await checks.problems(pool, render, [...newest.keys()], scope);
    return new Map([...remaining].map(([row, cause]) => [newest.get(row) ?? row, cause]));
  }

  async #reconcile(): Promise<void> {
    const { store, inventory, log } = this.#options;
    const file = this.#file;
    if (!file && inventory.digest === undefined) {
      await inventory.putErrors([]);
      return;
    }
    await this.#loadInventory();
    const poolNames = store.index.pools().map(({ name }) => name);
    const errors = file ? errorLines([...file.findings, ...unknownPools(file, poolNames)]) : [];
    const rows = file && errors.length === 0 ? file.rows : [];
    for (const row of rows) row.machine = store.index.machines.intern(row.machine);
    this.#wanted = new Map(rows.map(({ machine }) => [machine.name, machine]));

    if (errors.length === 0) await this.#putInForce(file?.file ?? '', rows);
    else if (await inventory.putErrors(errors)) log.error({ errors }, 'inventory not in force');
    this.#refused = new Set();
    for (const listener of this.#listeners) listener();
  }

  async #putInForce(file: string, rows: InventoryRow[]): Promise<void> {
    const { store, inventory, checks, log } = this.#options;
    const inForce = (machine: Machine): Machine | undefined =>
      store.index.machines.get(machine.name);
    const edited = rows.map((row) => row.machine).filter((one) => (inForce(one) ?? one) !== one);
    const problems = await checks.servedProblems(edited);
    const keeping = new Set<Machine>();
    for (const scope of SCOPES) {
      const failing = await checks.servedProblems([...problems.keys()], scope);
      const earlier = [...failing.keys()].flatMap((one) => inForce(one) ?? []);
      for (const machine of await this.#working(earlier, scope)) keeping.add(machine);
    }

    const rejected: [string, string][] = [];
    const machines = rows.map(({ line, machine }) => {
      const before = inForce(machine);
      if (!before || !keeping.has(before)) return machine;
      const why = `${file}:${line}: this row is not in force: ${problems.get(machine) ?? ''}`;
      rejected.push([machine.name, why]);
      // The identifiers always follow the file, in which they are unique.
      return { ...before, mac: machine.mac, uuid: machine.uuid };
    });
    if (this.#signal.aborted || !(await inventory.put({ machines, rejected }))) return;
    log.info({ machines: machines.length, rejectedRows: rejected.length }, 'inventory in force');
  }

  /** Picks the machines that can be served as things are. */
  async #working(machines: Machine[], scope: Scope): Promise<Machine[]> {
    const problems = await this.#options.checks.servedProblems(machines, scope);
    return machines.filter((machine) => !problems.has(machine));
  }

  /** A lost inventory protects no machine, and is stored again from the file. */
  #loadInventory(): Promise<void> {
    return this.#options.inventory.load().catch(ignoreLost);
  }
}
