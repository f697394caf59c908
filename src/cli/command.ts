import type { Flags, Values } from '../settings/flags.ts';

export interface CommandSpec<F extends Flags = Flags> {
  /** The name and the arguments, such as `revoke <pool> <id>`. */
  usage: string;
  summary: string;
  /** Each example is what follows the command's name. */
  examples: string[];
  flags: F;
  /** Resolves to the exit code, or to nothing for 0. */
  run(settings: Values<F>, ...args: string[]): Promise<number> | Promise<void>;
}

/** A command that only holds others, such as `token`. */
export interface CommandGroup {
  usage: string;
  summary: string;
  subcommands: CommandSpec[];
  /** Names a related command outside the group. It follows the help, and an unknown subcommand. */
  hint?: string;
}

/** Infers the settings' type from the flags. That fails for an inline `oneOf`, so use a constant. */
export function defineCommand<F extends Flags>(spec: CommandSpec<F>): CommandSpec {
  return spec;
}
