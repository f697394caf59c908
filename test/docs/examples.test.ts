import type { Command } from 'commander';
import { expect, it } from 'vitest';
import { buildProgram, fullName } from '../../src/cli/program.ts';
import { leavesOf } from './commands.ts';
import { PAGES, read } from './pages.ts';

const COMMANDS = leavesOf(await buildProgram({}));

/** What follows `pilotlight` on each line that runs it, up to any pipe, redirection or comment. */
function invocations(script: string) {
  const lines = script
    .replaceAll('\\\n', '')
    .matchAll(/(?:^ *|\$ |\$\(|npx |-- |bin\/)pilotlight ([a-z][^|<>#&)\n]*)/gm);
  return [...lines].map(([, words]) => words.trim());
}

function isKnown(line: string) {
  const command = COMMANDS.find((one) => `${line} `.startsWith(`${fullName(one)} `));
  const flags = command?.options.map(({ long }) => long);
  return flags && (line.match(/(?<= )--[a-z-]+/g) ?? []).every((flag) => flags.includes(flag));
}

it('shows only commands and flags that exist, in the manual and the systemd unit', () => {
  const blocks = PAGES.flatMap((page) => read(page).match(/^```(sh|console)\n.*?^```/gms) ?? []);
  const lines = [...blocks, read('examples/pilotlight.service')].flatMap(invocations);
  expect(lines).toContain('status worker --wait');
  expect(lines.filter((line) => !isKnown(line))).toEqual([]);
});

it.each(COMMANDS.map((command): [string, Command] => [fullName(command), command]))(
  'ends the help of %s with an example that uses its own flags',
  (_name, command) => {
    let help = '';
    command.configureOutput({ writeOut: (text) => (help += text) }).outputHelp();
    const lines = invocations(help.split('Examples:')[1]);
    expect(lines).not.toEqual([]);
    expect(lines.filter((line) => !isKnown(line))).toEqual([]);
  },
);
