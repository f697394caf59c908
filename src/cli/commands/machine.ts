import { callApi } from '../api/client.ts';
import { CLIENT_FLAGS } from '../api/connection.ts';
import { type CommandGroup, defineCommand } from '../command.ts';
import { print, printStderr } from '../output.ts';
import { allow } from './machine-allow.ts';
import { LIMIT_FLAGS, limitsOf, mint, printMinted } from './minting.ts';
import { USER_DATA_FLAGS } from './user-data.ts';

const userData = defineCommand({
  usage: 'user-data <name>',
  summary: 'Create a token that follows a machine, and print its user data',
  examples: ['w-1 > w-1.ign', 'w-1 --ttl 4h --max-uses 2 --format karg'],
  flags: { ...LIMIT_FLAGS, ...USER_DATA_FLAGS },
  async run(settings, name) {
    const path = ['machines', name, 'tokens'];
    const minted = await mint(settings, { path, ...limitsOf(settings) });
    printStderr(`Created token ${minted.id} for machine ${name}. It is shown only this once.`);
    // A node token is no substitute, because it gets neither the templates nor the name.
    printMinted(minted, settings, { suggestNodeToken: false });
  },
});

const revoke = defineCommand({
  usage: 'revoke <name>',
  summary: 'Revoke every token of a machine, and end its install window',
  examples: ['w-1'],
  flags: CLIENT_FLAGS,
  async run(settings, name) {
    await callApi(settings, { method: 'DELETE', path: ['machines', name, 'tokens'] });
    print(`The tokens of machine ${name} are revoked, and it has no install window.`);
  },
});

const remove = defineCommand({
  usage: 'delete <name>',
  summary: 'Delete the tokens and the state of a machine that has left the inventory',
  examples: ['w-1'],
  flags: CLIENT_FLAGS,
  async run(settings, name) {
    await callApi(settings, { method: 'DELETE', path: ['machines', name] });
    print(`Machine ${name} and its tokens are deleted.`);
  },
});

export const command: CommandGroup = {
  usage: 'machine',
  summary: 'Let a machine install, and give out or revoke its credentials',
  subcommands: [allow, userData, revoke, remove],
  hint: '"pilotlight machines" lists the machines.',
};
