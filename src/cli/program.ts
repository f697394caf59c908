import { Command } from 'commander';
import manifest from '../../package.json' with { type: 'json' };
import { addFlags } from '../settings/flags.ts';
import type { CommandGroup, CommandSpec } from './command.ts';

/** To add a command, write its file in `commands/` and list it here. Help keeps this order. */
const COMMANDS = Object.entries({
  serve: () => import('./commands/serve.ts'),
  render: () => import('./commands/render.ts'),
  validate: () => import('./commands/validate.ts'),
  diff: () => import('./commands/diff.ts'),
  status: () => import('./commands/status.ts'),
  nodes: () => import('./commands/nodes.ts'),
  machines: () => import('./commands/machines.ts'),
  doctor: () => import('./commands/doctor.ts'),
  'user-data': () => import('./commands/user-data.ts'),
  pool: () => import('./commands/pool.ts'),
  machine: () => import('./commands/machine.ts'),
  token: () => import('./commands/token.ts'),
});

const EPILOGUE = `
A pool is a group of nodes with one config. To begin, put Butane or Ignition
files in pools/worker, and run these in two terminals:
  pilotlight serve --pools pools --welcome
  pilotlight user-data worker > worker.ign

Add --help to any command for its flags and examples. Every flag is also an
environment variable: --render-timeout is PILOTLIGHT_RENDER_TIMEOUT.
Exit codes: 0 for success, 1 for a failure, 2 for wrong usage.`;

/** Builds the command line. If `only` names a command, no other command's code is loaded. */
export async function buildProgram(env: NodeJS.ProcessEnv, only?: string): Promise<Command> {
  const program = new Command('pilotlight')
    .description(manifest.description)
    .version(manifest.version)
    .exitOverride()
    .configureHelp({ subcommandTerm: usageOf, minWidthToWrap: 30 })
    .addHelpText('after', EPILOGUE);
  const named = COMMANDS.find(([name]) => name === only);
  for (const [, load] of named ? [named] : COMMANDS) {
    addCommand(program, (await load()).command, env);
  }
  return program;
}

function addCommand(
  parent: Command,
  spec: CommandSpec | CommandGroup,
  env: NodeJS.ProcessEnv,
): void {
  const command = parent.command(spec.usage).description(spec.summary);
  if ('subcommands' in spec) {
    for (const subcommand of spec.subcommands) addCommand(command, subcommand, env);
    // This comes last, or the subcommands would inherit it.
    if (spec.hint) command.showHelpAfterError(spec.hint).addHelpText('after', `\n${spec.hint}`);
    return;
  }
  const examples = spec.examples.map((args) => `  pilotlight ${fullName(command)} ${args}`);
  const readSettings = addFlags(command, spec.flags, env);
  command.addHelpText('after', ['', 'Examples:', ...examples].join('\n')).action(async () => {
    process.exitCode = (await spec.run(readSettings(), ...command.args)) ?? 0;
  });
}

/** Returns a command's name with its group, such as `token create`. */
export function fullName(command: Command): string {
  const { parent } = command;
  return parent?.parent ? `${fullName(parent)} ${command.name()}` : command.name();
}

/** Returns a command's name and arguments, such as `revoke <pool> <id>`. */
export function usageOf(command: Command): string {
  return `${command.name()} ${command.usage().replace('[options]', '').trim()}`.trim();
}
