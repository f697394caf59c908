import type { Command } from 'commander';

/** The commands that do something, rather than hold others. */
export function leavesOf(command: Command): Command[] {
  return command.commands.length > 0 ? command.commands.flatMap(leavesOf) : [command];
}
