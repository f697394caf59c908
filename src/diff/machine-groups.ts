import type { MachineGroup } from './schema.ts';

export type Departures = Omit<MachineGroup, 'machines'>;

/** Lists each departure from the pool's changes once, under all the machines that have it. */
export class MachineGroups {
  readonly #byContent = new Map<string, MachineGroup>();

  add(machine: string, { changes, overridden, errors }: Departures): void {
    const parts: Partial<Departures>[] = [
      ...errors.map((error) => ({ errors: [error] })),
      ...overridden.map((subject) => ({ overridden: [subject] })),
      ...changes.map((change) => ({ changes: [change] })),
    ];
    for (const part of parts) {
      const key = JSON.stringify(part);
      const group = this.#byContent.get(key) ?? { ...emptyGroup([]), ...part };
      this.#byContent.set(key, group);
      group.machines.push(machine);
    }
  }

  /** Joins the departures that have the same machines. The largest groups come first. */
  list(): MachineGroup[] {
    const byMachines = new Map<string, MachineGroup>();
    for (const { machines, changes, overridden, errors } of this.#byContent.values()) {
      const key = JSON.stringify(machines);
      const group = byMachines.get(key) ?? emptyGroup(machines);
      byMachines.set(key, group);
      group.changes.push(...changes);
      group.overridden.push(...overridden);
      group.errors.push(...errors);
    }
    return [...byMachines.values()].sort((a, b) => b.machines.length - a.machines.length);
  }
}

function emptyGroup(machines: string[]): MachineGroup {
  return { machines, changes: [], overridden: [], errors: [] };
}
