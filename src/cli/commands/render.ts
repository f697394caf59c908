import { PilotlightError } from '../../base/errors.ts';
import { formatFinding } from '../../ignition/finding.ts';
import { lowerPayload } from '../../ignition/lower.ts';
import { type Spec, SPECS } from '../../ignition/spec.ts';
import { text } from '../../settings/values.ts';
import { type CommandSpec, defineCommand } from '../command.ts';
import { composeTarget, CONFIG_FLAGS, targetsOf } from '../config-paths.ts';
import { MACHINES_FLAG } from '../inventory.ts';
import { printStderr } from '../output.ts';
import { composeMachine } from '../render-machine.ts';

export const command: CommandSpec = defineCommand({
  usage: 'render <path...>',
  summary: 'Merge a pool folder or config files, and print the payload',
  examples: [
    'pools/worker > payload.ign',
    'pools/worker --machine w-1',
    'base.ign extra.yaml --spec 3.2',
  ],
  flags: {
    spec: { value: 'VERSION', help: 'Translate to an older spec, such as 3.2', parse: text },
    machine: {
      value: 'NAME',
      help: "Print what this machine gets, with the pool's templates",
      parse: text,
    },
    ...MACHINES_FLAG,
    ...CONFIG_FLAGS,
  },
  async run(settings, ...paths) {
    const spec = settings.spec === undefined ? undefined : parseSpec(settings.spec);
    const [target, ...others] = await targetsOf(paths);
    if (!target || others.length > 0) {
      const message = 'render takes either one pool folder or config files';
      throw new PilotlightError('BadSetting', message);
    }

    const composed =
      settings.machine === undefined
        ? await composeTarget(target, settings)
        : await composeMachine(target, settings.machine, settings);
    const lowered = spec && composed.payload ? lowerPayload(composed.payload, spec) : undefined;
    // Positions are dropped, because they refer to the merged payload and not to the user's files.
    const blockers = lowered?.findings.map((one) => ({
      ...one,
      line: undefined,
      column: undefined,
    }));
    printStderr(...[...(blockers ?? []), ...composed.findings].map(formatFinding));

    const { payload } = lowered ?? composed;
    if (!payload) return 1;
    process.stdout.write(payload);
    // A file or a pipe gets exactly the bytes that a node would.
    if (process.stdout.isTTY) process.stdout.write('\n');
    return 0;
  },
});

function parseSpec(version: string): Spec {
  const spec = SPECS.find((known) => known === version || known === `${version}.0`);
  if (spec) return spec;
  throw new PilotlightError('BadSetting', `--spec must be one of ${SPECS.join(', ')}`);
}
