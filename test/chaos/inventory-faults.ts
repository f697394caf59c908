// Edits of the inventory. They share a lane, because they all write one file.
import { callAdmin, untilWaiting } from './admin.ts';
import { bootEach } from './faults.ts';
import type { Machine } from './fleet.ts';
import type { Pool } from './pools.ts';
import type { Fault } from './target.ts';

const poolOf = ({ placement }: Machine) => placement.latest?.pool as Pool;

const changeRows: Fault = async (run, random) => {
  const machines = random.shuffled(run.machines).slice(0, 3);
  await run.fleet.place(run, machines, poolOf);
  await bootEach(run, machines);
  return true;
};

const moveMachine: Fault = async (run, random) => {
  const machine = random.pick(run.spares);
  const others = Object.values(run.withMachines).filter((pool) => pool !== poolOf(machine));
  await run.fleet.place(run, [machine], () => random.pick(others));
  await bootEach(run, [machine]);
  return true;
};

/** A machine that asks while it is out of the inventory waits, and boots with its next row. */
const removeMachine: Fault = async (run, random) => {
  const machine = random.pick(run.spares);
  const pool = poolOf(machine);
  machine.placement.allow(undefined);
  run.fleet.write();
  await untilWaiting(run, machine.token, 'machine-missing');
  machine.placement.settle();
  await Promise.all([bootEach(run, [machine]), run.fleet.place(run, [machine], () => pool)]);
  return true;
};

const breakInventory: Fault = async (run, random) => {
  const machines = random.shuffled(run.machines).slice(0, 3);
  const hasErrors = async () => (await callAdmin(run, 'GET /machines')).errors.length > 0;
  run.fleet.writeBroken();
  await run.until('the inventory to be refused', hasErrors);
  await bootEach(run, machines);
  await run.fleet.place(run, machines, poolOf);
  return true;
};

export const INVENTORY_FAULTS = {
  'rows changed': changeRows,
  'machine moved': moveMachine,
  'machine removed': removeMachine,
  'inventory broken': breakInventory,
};
