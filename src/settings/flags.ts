import { type Command, Option } from 'commander';
import { messageOf, PilotlightError } from '../base/errors.ts';

/** One setting. It is given as a flag, or else as the matching environment variable. */
export interface Flag<T = unknown> {
  /** The placeholder in help. A switch has none. */
  value?: string;
  /** If set, the flag without a value means `true`. */
  valueIsOptional?: boolean;
  /** If set, repeats of the flag are joined with commas. Otherwise the last one counts. */
  repeatable?: boolean;
  help: string;
  /** The heading under which help lists the flag. */
  group?: string;
  /** The default, written as a user would type it. */
  default?: string;
  /** Throws an error that says what is expected. */
  parse: (text: string) => T;
}

/** Flags by name in camel case: `renderTimeout` is `--render-timeout`. */
export type Flags = Record<string, Flag>;

export type Values<F extends Flags> = {
  [Name in keyof F]:
    ReturnType<F[Name]['parse']> | (F[Name] extends { default: string } ? never : undefined);
};

export function grouped<F extends Flags>(group: string, flags: F): F {
  const entries = Object.entries(flags).map(([name, flag]) => [name, { ...flag, group }]);
  return Object.fromEntries(entries) as F;
}

export function flagName(name: string): string {
  return `--${name.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`)}`;
}

function variableName(name: string): string {
  return `PILOTLIGHT_${flagName(name).slice(2).replaceAll('-', '_').toUpperCase()}`;
}

/** Adds `flags` to a command. The function returned reads them once the command line is parsed. */
export function addFlags<F extends Flags>(
  command: Command,
  flags: F,
  env: NodeJS.ProcessEnv,
): () => Values<F> {
  const given = new Map<string, string>();
  for (const [name, flag] of Object.entries(flags)) {
    const { value, valueIsOptional, help, group, default: byDefault } = flag;
    const text = value && byDefault ? `${help} (default: ${byDefault})` : help;
    const placeholder = value && (valueIsOptional ? ` [${value}]` : ` <${value}>`);
    const option = new Option(flagName(name) + (placeholder ?? ''), text);
    command.addOption(group ? option.helpGroup(`${group}:`) : option);
    command.on(`option:${option.name()}`, (argument?: string | null) => {
      const earlier = flag.repeatable ? given.get(name) : undefined;
      given.set(name, (earlier === undefined ? '' : `${earlier},`) + (argument ?? 'true'));
    });
  }

  return () => {
    const values = Object.entries(flags).map(([name, flag]) => {
      // An empty variable counts as unset, because templates often leave one so.
      const inherited = env[variableName(name)] === '' ? undefined : env[variableName(name)];
      const text = given.get(name) ?? inherited ?? flag.default;
      try {
        return [name, text === undefined ? undefined : flag.parse(text)];
      } catch (error) {
        const origin = given.has(name) ? '' : ` (from ${variableName(name)})`;
        throw new PilotlightError('BadSetting', `${flagName(name)}${origin}: ${messageOf(error)}`);
      }
    });
    return Object.fromEntries(values) as Values<F>;
  };
}
