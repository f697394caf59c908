import { runCli } from '../../support/cli.ts';
import { scratchDir } from '../../support/scratch.ts';
import type { ServerProcess } from '../../support/server-process.ts';
import type { Build } from '../release.ts';
import { PROBE_ENV, probed } from './probe.ts';

/**
 * Lists a build's commands with their arguments and flags, from its help, and the variables that
 * each reads. `server` is a server of that build which runs with `PROBE_ENV`. With `only`, the
 * commands that are not among those facts are left out.
 */
export async function commandFacts(build: Build, server: ServerProcess, only?: string[]) {
  const cwd = scratchDir();
  const env = { ...build.env, ...PROBE_ENV, PILOTLIGHT_SERVER: server.urls.admin };

  async function factsOf(words: string[]): Promise<string[]> {
    const name = ['pilotlight', ...words].join(' ');
    if (only && !only.includes(name)) return [];
    const { stdout: help } = await runCli([...words, '--help'], { env: build.env });
    const args = (/^Usage: .*/.exec(help)?.[0] ?? '').match(/<.*?>|\[(?!options).*?\]/g) ?? [];
    const facts = [...argumentFacts(args), ...flagFacts(help)];
    const [, list] = /^Commands:\n(.*?)(\n\n|\n?$(?!\n))/ms.exec(help) ?? [];
    const subcommands = [...(list ?? '').matchAll(/^ {2}(?!help)([a-z-]+)/gm)];

    if (!list) {
      // A command reads its settings first. It then finds no such file or pool, or has no login.
      const required = args.filter((one) => one.startsWith('<')).map(() => 'absent');
      const output =
        words[0] === 'serve'
          ? server.child.output
          : (await runCli([...words, ...required], { cwd, env })).stderr;
      facts.push(...probed(output, 'variable').map((variable) => `reads ${variable}`));
    }
    const nested = await Promise.all(subcommands.map(([, word]) => factsOf([...words, word])));
    return [name, ...facts.map((fact) => `${name} ${fact}`), ...nested.flat()];
  }
  return factsOf([]);
}

/** An argument is known by its position, and may become optional. */
function argumentFacts(args: string[]): string[] {
  const required = args.filter((one) => one.startsWith('<')).length;
  const counts = [0, 1, 2, 3].filter(
    (count) => count >= required && (count <= args.length || args.at(-1)?.includes('...')),
  );
  return counts.map((count) => `takes ${count} arguments`);
}

function flagFacts(help: string): string[] {
  const unwrapped = help.replace(/\n {3,}/g, ' ');
  const flags = unwrapped.matchAll(/^ {2}(?:(-\w), )?(--[\w-]+)(?: ([<[])(.*?)[>\]])? (.*)$/gm);
  return [...flags].flatMap(([, short, flag, bracket, placeholder, text]) => {
    const byDefault = /\(default: (.*)\)$/.exec(text)?.[1];
    const choices = placeholder?.includes('|') ? placeholder.split('|') : [];
    return [
      ...(short ? [short] : []),
      ...(bracket === '<' ? [] : [flag]),
      ...(bracket ? [`${flag} VALUE`] : []),
      ...(byDefault ? [`${flag} defaults to ${byDefault}`] : []),
      ...choices.map((choice) => `${flag} ${choice}`),
    ];
  });
}
