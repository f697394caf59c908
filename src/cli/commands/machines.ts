import type { MachineList } from '../../http/admin/machine-schemas.ts';
import { text } from '../../settings/values.ts';
import { callApi } from '../api/client.ts';
import { CLIENT_FLAGS } from '../api/connection.ts';
import { type CommandSpec, defineCommand } from '../command.ts';
import { JSON_FLAG, print, printJson, printTable } from '../output.ts';

export const command: CommandSpec = defineCommand({
  usage: 'machines',
  summary: 'List the machines of the inventory',
  examples: ['--pool worker'],
  flags: {
    pool: { value: 'POOL', help: 'Only the machines of this pool', parse: text },
    ...JSON_FLAG,
    ...CLIENT_FLAGS,
  },
  async run(settings) {
    const query = { pool: settings.pool };
    const list = await callApi<MachineList>(settings, { path: ['machines'], query });
    if (settings.json) printJson(list);
    else printMachines(list);
  },
});

function printMachines({ machines, missing, errors }: MachineList): void {
  if (machines.length === 0) {
    print('There are no machines. List them in machines.csv in --pools, or in --machines.');
  } else {
    printTable(machines, {
      MACHINE: (machine) => machine.name,
      POOL: (machine) => machine.pool,
      MAC: (machine) => machine.mac,
      STATE: (machine) => machine.state,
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
}

function printSection(heading: string, lines: string[]): void {
  if (lines.length > 0) print('', heading);
  for (const line of lines) print(`  ${line}`);
}
