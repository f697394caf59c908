import { PilotlightError } from '../../base/errors.ts';
import { MACHINE_STATES, type MachineList } from '../../http/admin/machine-schemas.ts';
import type { Values } from '../../settings/flags.ts';
import { duration, list, oneOf, text, toggle } from '../../settings/values.ts';
import { callApi } from '../api/client.ts';
import { CLIENT_FLAGS } from '../api/connection.ts';
import { type CommandSpec, defineCommand } from '../command.ts';
import { JSON_FLAG, print, printJson, printStderr, printTable, relativeTime } from '../output.ts';
import { bootSections } from './boot-sections.ts';
import { selectByName, waitForMachines } from './wait-for-machines.ts';

const flags = {
  pool: { value: 'POOL', help: 'Only the machines of this pool', parse: text },
  state: {
    value: 'STATE',
    repeatable: true,
    help: `Only the machines in one of these states: ${MACHINE_STATES.join(', ')}`,
    parse: (value: string) => list(value).map(oneOf(MACHINE_STATES)),
  },
  outdated: toggle('Only the machines that would get other content now than they fetched'),
  wait: toggle('Wait until the machines have booted; fail once all that have not are overdue'),
  timeout: { value: 'DURATION', help: 'Give up --wait after this time', parse: duration() },
  ...JSON_FLAG,
  ...CLIENT_FLAGS,
};
type Settings = Values<typeof flags>;

export const command: CommandSpec = defineCommand({
  usage: 'machines [names...]',
  summary: 'List the machines of the inventory, or wait for them to boot',
  examples: ['--pool worker', '--state overdue', '--outdated', '--wait w-1 w-2 --timeout 30m'],
  flags,
  async run(settings, ...names) {
    if (settings.wait) return wait(settings, names);
    if (settings.timeout !== undefined)
      throw new PilotlightError('BadSetting', '--timeout needs --wait');
    show(await readList(settings), settings, names);
    return 0;
  },
});

function readList(settings: Settings): Promise<MachineList> {
  return callApi(settings, { path: ['machines'], query: { pool: settings.pool } });
}

async function wait(settings: Settings, names: string[]): Promise<number> {
  if (settings.state ?? settings.outdated) {
    throw new PilotlightError(
      'BadSetting',
      '--wait takes names or --pool, not --state or --outdated',
    );
  }
  const { last, failure } = await waitForMachines({
    list: () => readList(settings),
    select(all) {
      const machines = selectByName(all, names);
      if (machines.length === 0)
        throw new PilotlightError('NotFound', 'there is no machine to wait for');
      return machines;
    },
    timeoutMs: settings.timeout,
  });
  show(last, settings, names);
  if (failure) printStderr(`pilotlight: ${failure}`);
  return failure ? 1 : 0;
}

function show(all: MachineList, { state, outdated, json }: Settings, names: string[]): void {
  const machines = selectByName(all, names)
    .filter((machine) => state?.includes(machine.state) ?? true)
    .filter((machine) => machine.outdated || !outdated);
  if (json) printJson({ ...all, machines });
  else printMachines({ ...all, machines }, all.machines.length > 0);
}

function printMachines(all: MachineList, isFiltered: boolean): void {
  const { machines, missing, errors } = all;
  if (machines.length === 0) {
    print(
      isFiltered
        ? 'No machine matches.'
        : 'There are no machines. List them in machines.csv in --pools, or in --machines.',
    );
  } else {
    printTable(machines, {
      MACHINE: (machine) => machine.name,
      POOL: (machine) => machine.pool,
      MAC: (machine) => machine.mac,
      STATE: (machine) => machine.state,
      REVISION: (machine) => machine.revision,
      OUTDATED: (machine) => (machine.outdated ? 'yes' : undefined),
      FETCHED: (machine) => relativeTime(machine.fetchedAt),
      BOOTED: (machine) => relativeTime(machine.bootedAt),
      ADDRESS: (machine) => machine.address,
    });
  }
  printSection("The inventory's latest edit is not in force:", errors);
  printSection(
    'These machines cannot be served:',
    machines.flatMap(({ error }) => error ?? []),
  );
  printSection(
    'These machines keep their earlier rows:',
    machines.flatMap(({ warning }) => warning ?? []),
  );
  printSection(
    'These have left the inventory; "pilotlight machine delete" drops their tokens:',
    missing,
  );
  for (const [heading, lines] of bootSections(all)) printSection(heading, lines);
}

function printSection(heading: string, lines: string[]): void {
  if (lines.length > 0) print('', heading);
  for (const line of lines) print(`  ${line}`);
}
