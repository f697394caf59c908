import { formatSize } from '../../base/size.ts';
import type { RevisionList, RevisionStatusView } from '../../http/admin/revision-schemas.ts';
import { toggle } from '../../settings/values.ts';
import { type ApiCall, callApi } from '../api/client.ts';
import { CLIENT_FLAGS, type ClientSettings } from '../api/connection.ts';
import { type CommandSpec, defineCommand } from '../command.ts';
import { JSON_FLAG, print, printJson, printTable, relativeTime } from '../output.ts';
import { revisionNotes } from '../revision-notes.ts';
import { parseRevision } from '../revision-number.ts';

const FLAGS = { ...JSON_FLAG, ...CLIENT_FLAGS };

const history = defineCommand({
  usage: 'history <pool>',
  summary: "List a pool's revisions, newest first",
  examples: ['worker'],
  flags: FLAGS,
  async run(settings, pool) {
    const list = await callApi<RevisionList>(settings, { path: ['pools', pool, 'revisions'] });
    if (settings.json) printJson(list);
    else if (list.revisions.length === 0) print(`Pool ${pool} has no revision yet.`);
    else {
      printTable(list.revisions, {
        REVISION: ({ number }) => number,
        STATE: ({ state, pinned }) => (pinned ? `${state}, pinned` : state),
        RENDERED: ({ renderedAt }) => relativeTime(renderedAt),
        SIZE: ({ bytes }) => formatSize(bytes),
        DIGEST: ({ digest }) => digest.slice(0, 12),
      });
    }
  },
});

const tryOn = defineCommand({
  usage: 'try <pool> <machine...>',
  summary: "Give a pool's candidate to some of its machines",
  examples: ['worker w-1 w-2'],
  flags: { only: toggle('Take the candidate from all other canaries'), ...FLAGS },
  run: (settings, pool, ...machines) =>
    change(settings, pool, 'try', { body: { machines, only: settings.only } }),
});

const promote = defineCommand({
  usage: 'promote <pool> [revision]',
  summary: 'Give the candidate to every node; with a number, only if it is that revision',
  examples: ['worker 5'],
  flags: FLAGS,
  run: (settings, pool, revision?: string) =>
    change(settings, pool, 'promote', { body: { revision: parseRevision(revision) } }),
});

const rollback = defineCommand({
  usage: 'rollback <pool> [revision]',
  summary: 'Serve and pin a revision, by default the one that served before',
  examples: ['worker', 'worker 3'],
  flags: FLAGS,
  run: (settings, pool, revision?: string) =>
    change(settings, pool, 'rollback', { body: { revision: parseRevision(revision) } }),
});

const unpin = defineCommand({
  usage: 'unpin <pool>',
  summary: "Follow the pool's inputs again after a rollback",
  examples: ['worker'],
  flags: FLAGS,
  run: (settings, pool) => change(settings, pool, 'pin', { method: 'DELETE' }),
});

export const REVISION_COMMANDS: CommandSpec[] = [history, tryOn, promote, rollback, unpin];

async function change(
  settings: ClientSettings & { json: boolean },
  pool: string,
  action: string,
  call: Omit<ApiCall, 'path'>,
): Promise<void> {
  const path = ['pools', pool, action];
  const status = await callApi<RevisionStatusView>(settings, { method: 'POST', path, ...call });
  if (settings.json) printJson(status);
  else
    print(
      `Pool ${pool} serves revision ${status.revision ?? '-'}.`,
      ...revisionNotes(pool, status),
    );
}
