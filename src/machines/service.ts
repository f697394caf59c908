import type { Logger } from 'pino';
import { messageOf, PilotlightError } from '../base/errors.ts';
import { pause, waitBriefly } from '../base/wait.ts';
import type { ConfigEngine } from '../ignition/engine.ts';
import type { Collection } from '../pools/collection.ts';
import type { Machine } from '../pools/machine.ts';
import type { NamespaceOf } from '../pools/namespace-of.ts';
import type { Store } from '../pools/store.ts';
import { templatesDigest } from '../pools/templates.ts';
import { PayloadGc } from '../render/payload-gc.ts';
import type { PublishGate } from '../render/publish.ts';
import type { TokenService } from '../tokens/service.ts';
import { NodeChecks } from './checks.ts';
import { MachineController, type MachineControllerOptions } from './controller.ts';
import type { InventoryOnDisk, InventoryProgress } from './progress.ts';
import { NodeReport } from './report.ts';
import { INVENTORY, type InventoryRecord, StoredInventory } from './stored-inventory.ts';
import { TemplateStore } from './template-store.ts';
import { INSTALL_WINDOWS, type InstallWindow, InstallWindows } from './windows.ts';

const SWEEP_EVERY_MS = 60_000;

export interface MachineServiceOptions {
  store: Store;
  tokens: TokenService;
  engine: ConfigEngine;
  log: Logger;
  checkInConfig?: string;
  namespaceOf?: NamespaceOf | undefined;
  followFile: MachineControllerOptions['followFile'];
  readFile: () => Promise<InventoryOnDisk | undefined>;
}

/** Everything that one replica knows and does about machines. */
export class MachineService {
  readonly inventory: StoredInventory;
  readonly templates: TemplateStore;
  readonly checks: NodeChecks;
  readonly report: NodeReport;
  readonly windows: InstallWindows;
  /** Each function returns the digests of blobs that garbage collection must keep, or throws to keep all. */
  readonly blobKeepers: (() => (string | undefined)[])[];
  readonly #options: MachineServiceOptions;
  #controller: MachineController | undefined;

  /**
   * Resolves once the stored tokens and inventory are in the index, so that nodes may be let in.
   * They stay current until `signal` aborts, which must be after the last request.
   */
  static async open(options: MachineServiceOptions, signal: AbortSignal): Promise<MachineService> {
    await options.tokens.machines.follow(signal);
    const { collections } = options.store;
    const windows = await collections.open(INSTALL_WINDOWS);
    const service = new MachineService(options, await collections.open(INVENTORY), windows);
    // After a failure here the machines wait, while `#follow` tries again and logs the cause.
    await service.inventory.load().catch(() => undefined);
    service.#follow(signal);
    return service;
  }

  private constructor(
    options: MachineServiceOptions,
    collection: Collection<InventoryRecord>,
    windows: Collection<InstallWindow>,
  ) {
    const { store, tokens, engine, log } = options;
    this.#options = options;
    this.inventory = new StoredInventory(store, collection);
    this.templates = new TemplateStore(store.blobs);
    this.checks = new NodeChecks(store, this.templates, engine, options.checkInConfig);
    this.report = new NodeReport(store.index, this.checks, log);
    this.windows = new InstallWindows(windows, store.index.machines, tokens.machines);
    this.blobKeepers = [
      () => [this.inventory.digest],
      () => store.index.pools().map(({ render }) => render && templatesDigest(render)),
    ];
  }

  #follow(signal: AbortSignal): void {
    const { store, log } = this.#options;
    store.index.subscribe((name) => {
      this.templates.observe(name, store.index.pool(name));
    }, signal);
    for (const pool of store.index.pools()) this.templates.observe(pool.name, pool);
    void this.inventory.follow(log, signal);
  }

  /** Keeps `report` current, until `signal` aborts. */
  run(signal: AbortSignal): Promise<void> {
    return this.report.run(signal, this.#options.namespaceOf);
  }

  /** Starts the leader's work. Renders must pass `gate`, and `ended` resolves after the term. */
  lead(term: AbortSignal): { gate: PublishGate; ended: Promise<unknown> } {
    const { inventory, templates, checks } = this;
    const gate = new MachineController({ ...this.#options, inventory, templates, checks }, term);
    this.#controller = gate;
    const work = [gate.run(), this.#collectBlobs(term), this.#tend(term)];
    return { gate, ended: Promise.all(work).finally(() => (this.#controller = undefined)) };
  }

  /** Undefined unless this replica leads. */
  get progress(): InventoryProgress | undefined {
    return this.#controller?.progress;
  }

  /** Whether the machine's window is still open at the earliest time that may be the true one. */
  mayHaveOpenWindow(name: string): boolean {
    return this.windows.isOpenAt(name, this.#options.tokens.clock.earliest());
  }

  /** Reads the inventory file now. Resolves to undefined if there is none. */
  readFile(): Promise<InventoryOnDisk | undefined> {
    return this.#options.readFile();
  }

  /** Gives the checks that are under way a moment to end, so that a status includes their result. */
  settled(): Promise<void> {
    return waitBriefly(() => this.#controller?.caughtUp !== false && this.report.isCurrent);
  }

  /**
   * Rejects with `NotFound` only after a row that was saved just now has had time to arrive. With
   * `among`, other machines count as absent, and the error does not quote the inventory.
   */
  async find(name: string, among?: (machine: Machine) => boolean): Promise<Machine> {
    const { store } = this.#options;
    const lookUp = (): Machine | undefined => {
      const machine = store.index.machines.get(name);
      return machine && (among?.(machine) ?? true) ? machine : undefined;
    };
    await waitBriefly(() => lookUp() !== undefined);
    if (!lookUp()) await store.sync().then(() => this.inventory.load());
    const machine = lookUp();
    if (machine) return machine;
    const [error] = among ? [] : this.inventory.errors;
    const hint = error ? `; the inventory's latest edit is not in force: ${error}` : '';
    throw new PilotlightError('NotFound', `there is no machine ${JSON.stringify(name)}${hint}`);
  }

  /** Starts only once a blob is needed, so that a server without machines never lists them. */
  async #collectBlobs(term: AbortSignal): Promise<void> {
    const { store, log } = this.#options;
    const needed = (): Set<string> =>
      new Set(this.blobKeepers.flatMap((keeper) => keeper().filter((one) => one !== undefined)));
    const isUnused = (): boolean => {
      try {
        return needed().size === 0;
      } catch {
        return true;
      }
    };
    while (!term.aborted && isUnused()) await pause(SWEEP_EVERY_MS, term);
    await new PayloadGc(store, log, { stored: store.blobs, needed }).run(term);
  }

  /** Deletes ended windows and the tokens that ended long ago, and stores lost blobs again. */
  async #tend(term: AbortSignal): Promise<void> {
    const { tokens, log } = this.#options;
    while (!term.aborted) {
      await Promise.all([
        tokens.machines.sweep(tokens.clock.confirmed()),
        this.windows.sweep(tokens.clock.confirmed()),
        this.templates.restore(),
        this.inventory.restore(),
      ]).catch((error: unknown) => {
        log.debug({ cause: messageOf(error) }, 'upkeep of machines failed');
      });
      await pause(SWEEP_EVERY_MS, term);
    }
  }
}
