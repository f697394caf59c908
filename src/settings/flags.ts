import { type Command, Option } from 'commander';
import { messageOf, PilotlightError } from '../base/errors.ts';

/** One setting. It is given as a flag, or else as the environment variable of that name. */
export interface Flag<T = unknown> {
  /** The placeholder in help. A switch has none. */
  value?: string;
  /** Given bare, the flag has the value `true`. */
  valueIsOptional?: boolean;
  help: string;
  /** The heading that it has in help. */
  group?: string;
  /** As it would be typed. */
  default?: string;
  /** Throws an error that says what is expected. */
  parse: (text: string) => T;
}

/** By name in camel case: `renderTimeout` is `--render-timeout`. */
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
  const typed = new Map<string, string>();
  for (const [name, flag] of Object.entries(flags)) {
    const { value, valueIsOptional, help, group, default: preset } = flag;
    const text = value && preset ? `${help} (default: ${preset})` : help;
    const placeholder = value && (valueIsOptional ? ` [${value}]` : ` <${value}>`);
    const option = new Option(flagName(name) + (placeholder ?? ''), text);
    command.addOption(group ? option.helpGroup(`${group}:`) : option);
    command.on(`option:${option.name()}`, (given?: string | null) =>
      typed.set(name, given ?? 'true'),
    );
  }

  return () => {
    const values = Object.entries(flags).map(([name, flag]) => {
      // An empty variable is how templates say "not set".
      const inherited = env[variableName(name)] === '' ? undefined : env[variableName(name)];
      const text = typed.get(name) ?? inherited ?? flag.default;
      try {
        return [name, text === undefined ? undefined : flag.parse(text)];
      } catch (error) {
        const origin = typed.has(name) ? '' : ` (from ${variableName(name)})`;
        throw new PilotlightError('BadSetting', `${flagName(name)}${origin}: ${messageOf(error)}`);
      }
    });
    return Object.fromEntries(values) as Values<F>;
  };
}
