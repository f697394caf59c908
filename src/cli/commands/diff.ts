import { PilotlightError } from '../../base/errors.ts';
import type { RevisionDiff } from '../../http/admin/diff.ts';
import { toggle } from '../../settings/values.ts';
import { callApi } from '../api/client.ts';
import { CLIENT_FLAGS } from '../api/connection.ts';
import { type CommandSpec, defineCommand } from '../command.ts';
import { CONFIG_FLAGS } from '../config-paths.ts';
import { diffLocal } from '../diff-local.ts';
import { printDiff } from '../diff-output.ts';
import { MACHINES_FLAG } from '../inventory.ts';
import { JSON_FLAG, print, warn } from '../output.ts';
import { parseRevision } from '../revision-number.ts';

export const command: CommandSpec = defineCommand({
  usage: 'diff <pool> [from] [to]',
  summary: 'Show what changes on a node, and for which machines',
  examples: [
    'worker',
    'worker 3 5',
    '--local ../main/pools pools',
    '--local ../main/pools/worker pools/worker --json',
    '--local old-manifests.yaml - < manifests.yaml',
  ],
  flags: {
    local: toggle(
      'Compare two pool folders, folders of pools or sets of manifests, with no server',
    ),
    showSecrets: toggle('Show password hashes, private keys and private files too'),
    exitCode: toggle('Exit 1 if there is a change, and 2 if a config is not valid'),
    ...JSON_FLAG,
    ...MACHINES_FLAG,
    ...CONFIG_FLAGS,
    ...CLIENT_FLAGS,
  },
  async run(settings, first: string, second?: string, third?: string) {
    const { local, showSecrets, exitCode, json } = settings;
    if (local) {
      if (second === undefined || third !== undefined) {
        throw new PilotlightError('BadSetting', 'diff --local takes two paths: OLD and NEW');
      }
      const differs = await diffLocal(first, second, settings);
      if (differs === undefined) return exitCode ? 2 : 1;
      return differs && exitCode ? 1 : 0;
    }

    const [from, to] = [second, third].map((text) => parseRevision(text)?.toString());
    const path = ['pools', first, 'diff'];
    const diff = await callApi<RevisionDiff>(settings, { path, query: { from, to, showSecrets } });
    if (!diff.contents) warn('contents are left out, because they need manage access');
    if (!json) print(`Pool ${first}, from revision ${diff.from} to ${diff.to}`, '');
    printDiff(diff, { json });
    return diff.differs && exitCode ? 1 : 0;
  },
});
