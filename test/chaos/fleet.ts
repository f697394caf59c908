import { renameSync, writeFileSync } from 'node:fs';
import { callAdmin, untilServed } from './admin.ts';
import type { Identity, Placement } from './entitlement.ts';
import type { Pool } from './pools.ts';
import type { Run } from './run.ts';
import { Timeline } from './timeline.ts';

/** The identity of a machine with a token that has no limit. */
export type Machine = Required<Omit<Identity, 'userData'>>;

export const INVENTORY_HEADER = 'name,pool,address\n';

/** Writes the inventory, and keeps the record that machines' payloads are judged by. */
export class Fleet {
  readonly #machines: Machine[] = [];
  readonly #file: string;
  #addresses = 0;
  /** How many valid inventories were written. */
  versions = 1;

  constructor(file: string) {
    this.#file = file;
  }

  /** Declares machines, and gives each a token. */
  async add(run: Run, pool: Pool, prefix: string, count: number): Promise<Machine[]> {
    const machines = Array.from({ length: count }, (_, at) => ({
      token: '',
      hostname: `${prefix}-${at}`,
      placement: new Timeline<Placement | undefined>(this.newRow(pool)),
      trial: new Timeline<number | undefined>(undefined),
    }));
    this.#machines.push(...machines);
    this.write();
    for (const machine of machines) {
      machine.token = (await callAdmin(run, `POST /machines/${machine.hostname}/tokens`, {})).token;
    }
    return machines;
  }

  /** Returns a row with an address that no machine has had. */
  newRow(pool: Pool): Placement {
    return { pool, address: `2001:db8::${(++this.#addresses).toString(16)}` };
  }

  /** Gives each machine a new row, and waits for every replica to serve it. */
  async place(run: Run, machines: Machine[], poolOf: (machine: Machine) => Pool): Promise<void> {
    for (const machine of machines) machine.placement.allow(this.newRow(poolOf(machine)));
    this.write();
    for (const machine of machines) {
      const ending = ` ${machine.placement.latest?.address}`;
      await untilServed(run, machine, (files) => files['/etc/own'].endsWith(ending));
      machine.placement.settle();
    }
  }

  /** Writes each machine's latest row. */
  write(): void {
    this.versions++;
    this.#replaceFile(this.#rows(({ address }) => address));
  }

  /** Writes an inventory that changes every address, and is invalid because a row is repeated. */
  writeBroken(): void {
    const rows = this.#rows(() => 'from-a-broken-inventory');
    this.#replaceFile([...rows, rows[0]]);
  }

  #rows(addressOf: (row: Placement) => string | undefined): string[] {
    return this.#machines.flatMap(({ hostname, placement: { latest } }) =>
      latest ? `${hostname},${latest.pool.name},${addressOf(latest)}\n` : [],
    );
  }

  #replaceFile(rows: string[]): void {
    writeFileSync(`${this.#file}.new`, INVENTORY_HEADER + rows.join(''));
    renameSync(`${this.#file}.new`, this.#file);
  }
}
