import { messageOf } from '../base/errors.ts';
import { unlessAborted } from '../base/wait.ts';
import { errorLine } from '../ignition/engine.ts';
import { BOOT_TEMPLATE } from '../ignition/folder.ts';
import { BootTemplate } from '../ignition/templates/boot-script.ts';
import type { Machine } from '../pools/machine.ts';
import type { PoolIndex } from '../pools/pool-index.ts';
import type { Pool, Render } from '../pools/pool.ts';
import type { Templates } from '../pools/templates.ts';
import type { MachineService } from './service.ts';

/** Together these stay under the 10 s after which Ignition gives up on an attempt. */
const SYNC_TIMEOUT_MS = 2000;
const STORE_TIMEOUT_MS = 6000;

/** Who asks. The MAC and the UUID are normalized, and are only the client's own word. */
export interface BootRequest {
  address: string;
  mac?: string | undefined;
  uuid?: string | undefined;
}

export type BootRefusal = 'unknown-machine' | 'ambiguous-machine' | 'no-window' | 'window-taken';

/** `value` is a script or a token. */
export type BootDecision = { machine?: Machine | undefined } & (
  | { outcome: 'served'; value: string }
  | { outcome: 'waiting'; detail: string }
  | { outcome: 'refused'; reason: BootRefusal }
);

/** Returns the render that a machine gets, which for a canary is the candidate's. */
type RenderOf = (pool: Pool, machine: string) => Render | undefined;

/** Decides what a machine gets at network boot. Only the taking of a window writes to the store. */
export class NetworkBoot {
  readonly #index: PoolIndex;
  readonly #machines: MachineService;
  readonly #renderOf: RenderOf;
  readonly #parsed = new WeakMap<Templates, BootTemplate | undefined>();

  constructor(index: PoolIndex, machines: MachineService, renderOf: RenderOf) {
    this.#renderOf = renderOf;
    this.#index = index;
    this.#machines = machines;
  }

  /** A refusal sends the machine to its disk, which it must reach even while the store is down. */
  async script(request: BootRequest, bootUrl: string): Promise<BootDecision> {
    await this.#sync();
    const machine = this.#identify(request);
    if (typeof machine === 'string') return { outcome: 'refused', reason: machine };
    const window = this.#machines.windows.get(machine.name);
    if (!window) return { outcome: 'refused', machine, reason: 'no-window' };
    if (window.taken) return { outcome: 'refused', machine, reason: 'window-taken' };
    return orWaiting(machine, this.#fill(machine, bootUrl));
  }

  /** A refusal ends the machine's boot, so it is given only on a current view of the store. */
  async token(request: BootRequest): Promise<BootDecision> {
    const doubt = await this.#sync();
    const machine = this.#identify(request);
    const decision: BootDecision =
      typeof machine === 'string'
        ? { outcome: 'refused', reason: machine }
        : await orWaiting(machine, this.#take(machine, request.address));
    if (decision.outcome !== 'refused' || doubt === undefined) return decision;
    return { outcome: 'waiting', machine: decision.machine, detail: doubt };
  }

  /** Catches up with the other replicas. Resolves to the cause if that fails. */
  async #sync(): Promise<string | undefined> {
    const { windows, inventory } = this.#machines;
    const synced = windows.sync().then(() => inventory.load());
    return unlessAborted(synced, AbortSignal.timeout(SYNC_TIMEOUT_MS)).then(
      () => undefined,
      (error: unknown) => `the store cannot be read: ${messageOf(error)}`,
    );
  }

  /** Installing erases a disk, so a client that matches two rows is taken for neither. */
  #identify({ mac, uuid }: BootRequest): Machine | BootRefusal {
    const [byMac, byUuid] = [mac, uuid].map((id) => this.#index.machines.byIdentifier(id ?? ''));
    if (byMac && byUuid && byMac !== byUuid) return 'ambiguous-machine';
    return byMac ?? byUuid ?? 'unknown-machine';
  }

  async #take(machine: Machine, address: string): Promise<BootDecision> {
    const window = await this.#machines.windows.take(machine.name, address);
    if (!window && this.#machines.mayHaveOpenWindow(machine.name)) {
      const detail = "the install window has ended only by this server's clock, which may be ahead";
      return { outcome: 'waiting', machine, detail };
    }
    if (!window) return { outcome: 'refused', machine, reason: 'no-window' };
    return window.taken?.address === address
      ? { outcome: 'served', machine, value: window.token }
      : { outcome: 'refused', machine, reason: 'window-taken' };
  }

  /**
   * A machine whose config cannot be served waits here, before its disk is erased. So does one whose
   * row is held back, since the earlier row may name another disk, or be for other hardware.
   */
  async #fill(machine: Machine, bootUrl: string): Promise<BootDecision> {
    const waiting = (detail: string): BootDecision => ({ outcome: 'waiting', machine, detail });
    const heldBack = this.#machines.inventory.rejected.get(machine.name);
    if (heldBack) return waiting(heldBack);
    const pool = this.#index.pool(machine.pool);
    const render = pool && this.#renderOf(pool, machine.name);
    if (!pool || !render) return waiting(`pool ${machine.pool} has no payload`);
    const problem = (await this.#machines.checks.problems(pool, render, [machine])).get(machine);
    if (problem) return waiting(problem);

    const templates = await this.#machines.templates.get(pool, render);
    const template = this.#parsed.get(templates) ?? BootTemplate.among(templates.files);
    this.#parsed.set(templates, template);
    if (!template) return waiting(`pool ${pool.name} has no ${BOOT_TEMPLATE}`);
    const { script, findings } = template.fill(machine.variables, userDataUrl(bootUrl, machine));
    return script ? { outcome: 'served', machine, value: script } : waiting(errorLine(findings));
  }
}

function userDataUrl(bootUrl: string, { mac, uuid }: Machine): string {
  const query = [mac && `mac=${mac}`, uuid && `uuid=${uuid}`].filter(Boolean).join('&');
  return `${bootUrl}/user-data?${query}`;
}

/** A write that lands after its deadline does no harm, because its address may ask again. */
function orWaiting(machine: Machine, work: Promise<BootDecision>): Promise<BootDecision> {
  return unlessAborted(work, AbortSignal.timeout(STORE_TIMEOUT_MS)).catch((error: unknown) => ({
    outcome: 'waiting',
    machine,
    detail: messageOf(error),
  }));
}
