import { PilotlightError } from '../../base/errors.ts';
import type { Composed } from '../../ignition/compose.ts';
import { formatFinding } from '../../ignition/finding.ts';
import { lowerPayload } from '../../ignition/lower.ts';
import { type Spec, SPECS } from '../../ignition/spec.ts';
import { text } from '../../settings/values.ts';
import { type CommandSpec, defineCommand } from '../command.ts';
import {
  composeFiles,
  composeFolderSource,
  CONFIG_FLAGS,
  type ConfigSettings,
  readConfigFiles,
  readFolder,
  type Target,
} from '../config-paths.ts';
import { MACHINES_FLAG } from '../inventory.ts';
import { targetsWithManifests } from '../manifests/folders.ts';
import { ManifestSet } from '../manifests/manifest-set.ts';
import { composeManifests } from '../manifests/render.ts';
import { printStderr } from '../output.ts';
import { composeMachine, findMachine } from '../render-machine.ts';

type Settings = ConfigSettings & Record<'pool' | 'machine' | 'machines', string | undefined>;

export const command: CommandSpec = defineCommand({
  usage: 'render <path...>',
  summary: 'Merge a pool folder, config files or an IgnitionPool, and print the payload',
  examples: [
    'pools/worker > payload.ign',
    'pools/worker --machine w-1',
    'base.ign extra.yaml --spec 3.2',
    '- --pool web < manifests.yaml',
  ],
  flags: {
    spec: { value: 'VERSION', help: 'Translate to an older spec, such as 3.2', parse: text },
    machine: {
      value: 'NAME',
      help: "Print what this machine gets, with the pool's templates",
      parse: text,
    },
    pool: {
      value: 'POOL',
      help: 'Which of several IgnitionPools to render: NAME or NAMESPACE:NAME',
      parse: text,
    },
    ...MACHINES_FLAG,
    ...CONFIG_FLAGS,
  },
  async run(settings, ...paths) {
    const spec = settings.spec === undefined ? undefined : parseSpec(settings.spec);
    const [target, ...others] = await targetsWithManifests(paths);
    if (!target || others.length > 0) {
      const message = 'render takes either one pool folder or config files';
      throw new PilotlightError('BadSetting', message);
    }

    const composed = await compose(target, settings);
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

async function compose(target: Target, settings: Settings): Promise<Composed> {
  const { machine: name, machines, roles } = settings;
  if ('folder' in target) {
    const { folder } = target;
    if (name !== undefined) return composeMachine(folder, name, settings);
    return composeFolderSource(folder, await readFolder(folder, settings), roles);
  }
  const { files, failures } = await readConfigFiles(target.files);
  const set = ManifestSet.withPools(files);
  if (name === undefined) {
    return set
      ? composeManifests(set, failures, settings)
      : composeFiles(files, failures, settings);
  }
  if (!set) {
    throw new PilotlightError('BadSetting', "--machine: needs a pool's folder or an IgnitionPool");
  }
  const place = { machines, pools: target.inventoryFolder };
  const { machine, findings } = await findMachine(name, place, 'in a folder of these manifests');
  return machine ? composeManifests(set, failures, settings, machine) : { findings };
}

function parseSpec(version: string): Spec {
  const spec = SPECS.find((known) => known === version || known === `${version}.0`);
  if (spec) return spec;
  throw new PilotlightError('BadSetting', `--spec must be one of ${SPECS.join(', ')}`);
}
