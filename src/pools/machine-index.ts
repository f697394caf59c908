import { groupBy } from '../base/group.ts';
import type { Machine } from './machine.ts';
import type { MachineToken } from './token-records.ts';

const NONE: readonly Machine[] = [];

/** The inventory that is in force and the machines' tokens, in memory. */
export class MachineIndex {
  readonly #onChange: (poolName: string) => void;
  readonly #tokens = new Map<string, MachineToken>();
  readonly #tokensByMachine = new Map<string, Map<string, MachineToken>>();
  #byName = new Map<string, Machine>();
  #byPool = new Map<string, Machine[]>();
  #byIdentifier = new Map<string, Machine>();

  /** `onChange` is called for each pool whose machines, or their tokens, have changed. */
  constructor(onChange: (poolName: string) => void) {
    this.#onChange = onChange;
  }

  get(name: string): Machine | undefined {
    return this.#byName.get(name);
  }

  /** Returns the machines in the order of the inventory. */
  all(): Machine[] {
    return [...this.#byName.values()];
  }

  /** Returns the same array for as long as the pool's machines are unchanged. */
  ofPool(poolName: string): readonly Machine[] {
    return this.#byPool.get(poolName) ?? NONE;
  }

  /** Finds a machine by its MAC or UUID, which must be normalized. */
  byIdentifier(macOrUuid: string): Machine | undefined {
    return this.#byIdentifier.get(macOrUuid);
  }

  token(digest: string): MachineToken | undefined {
    return this.#tokens.get(digest);
  }

  /** Returns the tokens of one machine or of all, ended ones too. */
  tokens(name?: string): MachineToken[] {
    const tokens = name === undefined ? this.#tokens : this.#tokensByMachine.get(name);
    return [...(tokens?.values() ?? [])];
  }

  /** Returns the names that have tokens and are not in the inventory. */
  missing(): string[] {
    return [...this.#tokensByMachine.keys()].filter((name) => !this.#byName.has(name));
  }

  /** Returns the machine in force if it equals `machine`, so that what is known of it stays known. */
  intern(machine: Machine): Machine {
    const known = this.#byName.get(machine.name);
    return known === machine || (known && JSON.stringify(known) === JSON.stringify(machine))
      ? known
      : machine;
  }

  replace(inventory: Machine[]): void {
    const [before, beforeByPool] = [this.#byName, this.#byPool];
    const machines = inventory.map((machine) => this.intern(machine));
    this.#byName = new Map(machines.map((machine) => [machine.name, machine]));
    this.#byPool = groupBy(machines, ({ pool }) => pool);
    this.#byIdentifier = new Map();
    for (const machine of machines) {
      for (const id of [machine.mac, machine.uuid]) if (id) this.#byIdentifier.set(id, machine);
    }
    const changed = [...before.values(), ...machines].filter(
      ({ name }) => before.get(name) !== this.#byName.get(name),
    );
    const changedPools = new Set(changed.map((machine) => machine.pool));
    for (const [pool, same] of beforeByPool)
      if (!changedPools.has(pool)) this.#byPool.set(pool, same);
    for (const pool of changedPools) this.#onChange(pool);
  }

  /** Takes in a token as it is stored, or undefined if it is gone. */
  setToken(digest: string, token: MachineToken | undefined): void {
    const name = (token ?? this.#tokens.get(digest))?.machine;
    if (name === undefined) return;
    const ofMachine = this.#tokensByMachine.get(name) ?? new Map<string, MachineToken>();
    for (const tokens of [this.#tokens, ofMachine]) {
      if (token) tokens.set(digest, token);
      else tokens.delete(digest);
    }
    if (ofMachine.size > 0) this.#tokensByMachine.set(name, ofMachine);
    else this.#tokensByMachine.delete(name);
    const machine = this.#byName.get(name);
    if (machine) this.#onChange(machine.pool);
  }
}
