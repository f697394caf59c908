import { inBatches } from '../../base/batches.ts';
import { formatDuration } from '../../base/duration.ts';
import { messageOf, PilotlightError } from '../../base/errors.ts';
import type { MachineList } from '../../http/admin/machine-schemas.ts';
import { duration, text } from '../../settings/values.ts';
import { callApi } from '../api/client.ts';
import { CLIENT_FLAGS, type ClientSettings } from '../api/connection.ts';
import { type CommandSpec, defineCommand } from '../command.ts';
import { print } from '../output.ts';

export const allow: CommandSpec = defineCommand({
  usage: 'allow [names...]',
  summary: 'Let machines install at their next network boot, which erases their disks',
  examples: ['w-1 w-2 --for 4h', '--pool worker'],
  flags: {
    for: {
      value: 'DURATION',
      help: 'How long the install window lasts; the installed system must boot within it',
      default: '4h',
      parse: duration({ minMs: 1000 }),
    },
    pool: { value: 'POOL', help: 'Allow every machine of this pool', parse: text },
    ...CLIENT_FLAGS,
  },
  async run(settings, ...given) {
    const names = await chosenNames(settings, given);
    const body = { ttlSeconds: Math.ceil(settings.for / 1000) };
    const allowed = new Set<string>();
    const failures = new Set<string>();
    await inBatches(names, (name) => {
      const path = ['machines', name, 'allow'];
      return callApi(settings, { method: 'POST', path, body, names: { ttlSeconds: '--for' } }).then(
        () => allowed.add(name),
        (error: unknown) => failures.add(messageOf(error)),
      );
    });
    for (const name of names.filter((one) => allowed.has(one))) {
      print(
        `Machine ${name} installs if it boots from the network within ${formatDuration(settings.for)}.`,
      );
    }
    if (failures.size === 0) return;
    const count = `${names.length - allowed.size} of ${names.length} not allowed`;
    throw new PilotlightError('Unavailable', `${count}: ${[...failures].join('; ')}`);
  },
});

async function chosenNames(
  settings: ClientSettings & { pool: string | undefined },
  given: string[],
): Promise<string[]> {
  const { pool } = settings;
  if ((pool === undefined) === (given.length === 0)) {
    throw new PilotlightError('BadSetting', 'give either the names of machines, or --pool');
  }
  if (pool === undefined) return [...new Set(given)];
  const { machines } = await callApi<MachineList>(settings, {
    path: ['machines'],
    query: { pool },
  });
  if (machines.length === 0) throw new PilotlightError('NotFound', `pool ${pool} has no machines`);
  return machines.map(({ name }) => name);
}
