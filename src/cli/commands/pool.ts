import { callApi } from '../api/client.ts';
import { CLIENT_FLAGS } from '../api/connection.ts';
import { type CommandGroup, defineCommand } from '../command.ts';
import { print } from '../output.ts';
import { REVISION_COMMANDS } from './pool-revisions.ts';

const render = defineCommand({
  usage: 'render <pool>',
  summary: 'Render a pool again; the old payload is served meanwhile',
  examples: ['worker'],
  flags: CLIENT_FLAGS,
  async run(settings, name) {
    await callApi(settings, { method: 'POST', path: ['pools', name, 'render'] });
    print(`Pool ${name} is rendering. "pilotlight status --wait" follows it.`);
  },
});

const remove = defineCommand({
  usage: 'delete <pool>',
  summary: 'Delete the tokens and payload of a pool whose folder or IgnitionPool is gone',
  examples: ['worker'],
  flags: CLIENT_FLAGS,
  async run(settings, name) {
    await callApi(settings, { method: 'DELETE', path: ['pools', name] });
    print(`Pool ${name} and its tokens are deleted.`);
  },
});

export const command: CommandGroup = {
  usage: 'pool',
  summary: 'Render, try, promote, roll back or delete a pool',
  subcommands: [render, ...REVISION_COMMANDS, remove],
  hint: '"pilotlight status" lists the pools.',
};
