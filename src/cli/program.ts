import { Command } from 'commander';
import manifest from '../../package.json' with { type: 'json' };
import { addFlags, type Flags, type Values } from '../settings/flags.ts';
import { checkSettings, SERVE_FLAGS } from '../settings/serve.ts';
import { text, toggle } from '../settings/values.ts';
import * as shared from './flags.ts';
import { EPILOGUE, notesOn, usageOf } from './help.ts';

const { CLIENT_FLAGS, JSON_FLAG, ROLES_FLAG, USER_DATA_FLAGS } = shared;

/** The command line. A command's code is loaded only when it runs, and gives the exit code. */
export function buildProgram(env: NodeJS.ProcessEnv, onExitCode: (code: number) => void): Command {
  const program = new Command('pilotlight')
    .description(manifest.description)
    .version(manifest.version)
    .exitOverride()
    .configureHelp({ subcommandTerm: usageOf, minWidthToWrap: 30 })
    .addHelpText('after', EPILOGUE);

  function add<F extends Flags>(
    parent: Command,
    [usage, summary]: [usage: string, summary: string],
    flags: F,
    run: (values: Values<F>, ...args: string[]) => Promise<number>,
  ): void {
    const command = parent.command(usage).description(summary);
    command.addHelpText('after', notesOn(command));
    const values = addFlags(command, flags, env);
    command.action(async () => onExitCode(await run(values(), ...command.args)));
  }

  add(program, ['serve', 'Run the server'], SERVE_FLAGS, async (settings) => {
    checkSettings(settings);
    return (await import('../server/serve.ts')).serve(settings, env);
  });
  add(
    program,
    ['render <path...>', 'Print the payload that a pool folder or config files merge to'],
    {
      spec: { value: 'VERSION', help: 'Translate to an older spec, such as 3.2', parse: text },
      ...ROLES_FLAG,
    },
    async (values, ...paths) => (await import('./commands/render.ts')).render(paths, values),
  );
  add(
    program,
    ['validate <path...>', 'List the errors and warnings of a pool folder or config files'],
    { ...ROLES_FLAG, ...JSON_FLAG },
    async (values, ...paths) => (await import('./commands/validate.ts')).validate(paths, values),
  );
  add(
    program,
    ['status [pool]', 'Show the state of the pools'],
    {
      wait: toggle('Show the stages live until ready; exit 1 if that needs a person'),
      ...JSON_FLAG,
      ...CLIENT_FLAGS,
    },
    async (values, pool) => (await import('./commands/status.ts')).status(values, pool),
  );
  add(
    program,
    ['nodes', 'Show who asked for a payload, and how it went'],
    { ...shared.NODES_FLAGS, ...JSON_FLAG, ...CLIENT_FLAGS },
    async (values) => (await import('./commands/nodes.ts')).nodes(values),
  );
  add(
    program,
    ['doctor <user-data-file>', "Walk a node's path, and say where it breaks; - reads stdin"],
    shared.DOCTOR_FLAGS,
    async (values, file) => (await import('./commands/doctor.ts')).doctor(values, file),
  );
  add(
    program,
    ['user-data <pool>', 'Print what to boot a node with: URL, token and CA'],
    { ...USER_DATA_FLAGS, ...JSON_FLAG, ...CLIENT_FLAGS },
    async (values, pool) => (await import('./commands/user-data.ts')).userData(values, pool),
  );

  const pool = program.command('pool').description('Render or delete a pool');
  add(
    pool,
    ['render <pool>', 'Render again, while the old payload serves'],
    CLIENT_FLAGS,
    async (values, name) => (await import('./commands/pool.ts')).renderPool(values, name),
  );
  add(
    pool,
    ['delete <pool>', 'Drop the tokens and payload of a pool whose folder is gone'],
    CLIENT_FLAGS,
    async (values, name) => (await import('./commands/pool.ts')).deletePool(values, name),
  );

  const token = program.command('token').description('List, create, rotate and revoke tokens');
  add(
    token,
    ['list <pool>', "List a pool's tokens, and when each was last used"],
    { all: toggle('Also list those that have ended'), ...JSON_FLAG, ...CLIENT_FLAGS },
    async (values, name) => (await import('./commands/token.ts')).listTokens(values, name),
  );
  add(
    token,
    ['create <pool>', 'Make a node token, and print its user data'],
    { ...shared.NODE_TOKEN_FLAGS, ...USER_DATA_FLAGS, ...JSON_FLAG, ...CLIENT_FLAGS },
    async (values, name) => (await import('./commands/token.ts')).createToken(values, name),
  );
  add(
    token,
    ['rotate <pool>', 'Replace the current token, and print the new user data'],
    { ...shared.ROTATE_FLAGS, ...USER_DATA_FLAGS, ...JSON_FLAG, ...CLIENT_FLAGS },
    async (values, name) => (await import('./commands/token.ts')).rotateToken(values, name),
  );
  add(
    token,
    ['revoke <pool> <id>', 'End a token now, given its id or the token itself'],
    { ...JSON_FLAG, ...CLIENT_FLAGS },
    async (values, name, id) => (await import('./commands/token.ts')).revokeToken(values, name, id),
  );
  return program;
}
