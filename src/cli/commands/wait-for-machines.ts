import { setTimeout as sleep } from 'node:timers/promises';
import { formatDuration } from '../../base/duration.ts';
import { hasCode, PilotlightError } from '../../base/errors.ts';
import type { MachineList, MachineView } from '../../http/admin/machine-schemas.ts';
import { printStderr, warn } from '../output.ts';

const POLL_MS = 1000;

export interface Wait {
  list: () => Promise<MachineList>;
  /** Picks the machines to wait for, and throws if one is unknown. */
  select: (list: MachineList) => MachineView[];
  timeoutMs: number | undefined;
}

/**
 * Polls until every machine has booted, or waiting is of no more use. Resolves to the last list,
 * and to why the wait failed if it did. Each change of state goes to standard error.
 */
export async function waitForMachines({
  list,
  select,
  timeoutMs = Infinity,
}: Wait): Promise<{ last: MachineList; failure?: string }> {
  const deadline = performance.now() + timeoutMs;
  const progress = new Progress();
  let last = await list();
  let isUnreachable = false;
  for (;;) {
    const machines = select(last).map((machine) => progress.follow(machine));
    const pending = machines.filter(({ state }) => state !== 'booted');
    if (pending.length === 0) return { last };
    const names = pending.map(({ name }) => name).join(', ');
    if (pending.every(({ state }) => state === 'overdue')) {
      return { last, failure: `overdue: ${names}` };
    }
    if (performance.now() >= deadline) {
      return { last, failure: `not booted within ${formatDuration(timeoutMs)}: ${names}` };
    }

    await sleep(Math.min(POLL_MS, deadline - performance.now()));
    try {
      last = await list();
      isUnreachable = false;
    } catch (error) {
      // The server may restart during a long wait.
      if (!hasCode(error, 'Unavailable')) throw error;
      if (!isUnreachable) warn(`${error.message}; still waiting`);
      isUnreachable = true;
    }
  }
}

/** Remembers what a wait has seen of each machine, and reports each change. */
class Progress {
  readonly #states = new Map<string, string>();
  readonly #windowOpenedAt = new Map<string, string>();

  /** Returns the machine with the state that counts for the wait. */
  follow(machine: MachineView): MachineView {
    const { name, window, fetchedAt = '', dueAt } = machine;
    if (window) this.#windowOpenedAt.set(name, window.openedAt);
    // A window that closes unused brings back the state of the earlier installation.
    const isEarlier = fetchedAt < (this.#windowOpenedAt.get(name) ?? '');
    const state = isEarlier && !window ? 'new' : machine.state;
    if (this.#states.get(name) !== state) {
      printStderr(`${name}: ${state}`);
      if (state === 'fetched' && !dueAt)
        warn(`${name} was not asked to check in; does its pool set checkIn?`);
    }
    this.#states.set(name, state);
    return { ...machine, state };
  }
}

/** Returns the machines with these names, or all if there are no names. */
export function selectByName({ machines }: MachineList, names: string[]): MachineView[] {
  if (names.length === 0) return machines;
  const byName = new Map(machines.map((machine) => [machine.name, machine]));
  return [...new Set(names)].map((name) => {
    const machine = byName.get(name);
    if (!machine)
      throw new PilotlightError('NotFound', `there is no machine ${JSON.stringify(name)}`);
    return machine;
  });
}
