import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import type { Command, Option } from 'commander';
import { format } from 'prettier';
import { expect, it } from 'vitest';
import manifest from '../../package.json' with { type: 'json' };
import { buildProgram, fullName, usageOf } from '../../src/cli/program.ts';
import { leavesOf } from './commands.ts';

const PAGE = fileURLToPath(new URL('../../docs/settings.md', import.meta.url));
const REGENERATE = 'npm test -- test/docs/settings --update';

const groupOf = (option: Option) => option.helpGroupHeading?.replace(/:$/, '');
const anchor = (title: string) => `#${title.toLowerCase().replaceAll(' ', '-')}`;

function flagTable(options: Option[]) {
  const rows = options.map(({ flags, description }) => {
    const [, help, preset] = /^(.*?)(?: \(default: (.*)\))?$/.exec(description);
    const meaning = help.replace(/--[a-z-]+/g, '`$&`');
    return `| \`${flags.replaceAll('|', '\\|')}\` | ${preset ? `\`${preset}\`` : ''} | ${meaning} |`;
  });
  return rows.length > 0 ? ['| Flag | Default | Meaning |\n|-|-|-|', ...rows].join('\n') : '';
}

/** A section for each command, and then one for each group of flags that several commands share. */
function reference(commands: Command[]) {
  const groupsOf = (command: Command) => [...new Set(command.options.map(groupOf))].filter(Boolean);
  const takers = (group: string) => commands.filter((one) => groupsOf(one).includes(group));
  const isShared = (group: string) => takers(group).length > 1;
  const tableOf = (command: Command, group?: string) =>
    flagTable(command.options.filter((option) => groupOf(option) === group));
  const sharedTitle = (group: string) => `${group} flags`;

  const sections = commands.flatMap((command) => {
    const groups = groupsOf(command);
    const links = groups.filter(isShared).map((one) => `[${one}](${anchor(sharedTitle(one))})`);
    const usage = usageOf(command).replace(command.name(), fullName(command));
    return [
      `## \`${usage}\``,
      `${command.description()}.${links.length > 0 ? ` Shared flags: ${links.join(', ')}.` : ''}`,
      tableOf(command),
      ...groups.flatMap((one) => (isShared(one) ? [] : [`### ${one}`, tableOf(command, one)])),
    ];
  });
  const shared = [...new Set(commands.flatMap(groupsOf))]
    .filter(isShared)
    .flatMap((group) => [`## ${sharedTitle(group)}`, tableOf(takers(group)[0], group)]);
  return [...sections, ...shared].join('\n\n');
}

it(`lists every command and flag as the code has them; to renew it: ${REGENERATE}`, async () => {
  const [preface] = readFileSync(PAGE, 'utf8').split(/(?<=-->)/);
  const page = `${preface}\n\n${reference(leavesOf(await buildProgram({})))}`;
  const formatted = await format(page, { ...manifest.prettier, parser: 'markdown' });
  await expect(formatted).toMatchFileSnapshot(PAGE);
});
