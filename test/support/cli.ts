import { execFile } from 'node:child_process';
import type { Command } from './child.ts';

export interface CliResult {
  code: number | null;
  stdout: string;
  stderr: string;
}

/** The built command, as a user runs it. */
export function pilotlight(...args: string[]): Command {
  return pilotlightFor(undefined, args);
}

/** `TESTED_COMMAND` in a command's own environment selects another build, such as a release. */
export function pilotlightFor(env: NodeJS.ProcessEnv | undefined, args: string[]): Command {
  const main = env?.TESTED_COMMAND ?? process.env.TESTED_COMMAND;
  if (!main) throw new Error('TESTED_COMMAND must name a built main.js');
  return [process.execPath, main, ...args];
}

/** Settings of whoever runs the tests must not reach the command. */
export function cleanEnv(extra: NodeJS.ProcessEnv = {}): NodeJS.ProcessEnv {
  return { PATH: process.env.PATH, ...extra };
}

export function runCli(
  args: string[],
  { cwd, env }: { cwd?: string; env?: NodeJS.ProcessEnv } = {},
): Promise<CliResult> {
  const [node, ...rest] = pilotlightFor(env, args);
  const options = { cwd, env: cleanEnv(env), maxBuffer: Infinity, timeout: 100_000 };
  return new Promise((resolve) => {
    const child = execFile(node, rest, options, (_error, stdout, stderr) =>
      resolve({ code: child.exitCode, stdout, stderr }),
    );
  });
}
