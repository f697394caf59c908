import { PilotlightError } from '../../base/errors.ts';
import { toggle } from '../../settings/values.ts';
import { type CommandSpec, defineCommand } from '../command.ts';
import { CONFIG_FLAGS } from '../config-paths.ts';
import { diffLocal } from '../diff-local.ts';
import { MACHINES_FLAG } from '../inventory.ts';
import { JSON_FLAG } from '../output.ts';

export const command: CommandSpec = defineCommand({
  usage: 'diff <old> <new>',
  summary: 'Show what changes on a node, and for which machines',
  examples: ['--local ../main/pools pools', '--local ../main/pools/worker pools/worker --json'],
  flags: {
    local: toggle('Compare two pool folders, or two folders of pools, with no server'),
    showSecrets: toggle('Show password hashes, private keys and private files too'),
    exitCode: toggle('Exit 1 if there is a change, and 2 if a config is not valid'),
    ...JSON_FLAG,
    ...MACHINES_FLAG,
    ...CONFIG_FLAGS,
  },
  async run(settings, oldPath: string, newPath: string) {
    if (!settings.local) throw new PilotlightError('BadSetting', 'diff needs --local');
    const differs = await diffLocal(oldPath, newPath, settings);
    if (differs === undefined) return settings.exitCode ? 2 : 1;
    return differs && settings.exitCode ? 1 : 0;
  },
});
