import { type Finding, formatFinding } from '../../ignition/finding.ts';
import { type CommandSpec, defineCommand } from '../command.ts';
import { composeTarget, CONFIG_FLAGS, targetsOf } from '../config-paths.ts';
import { JSON_FLAG, print } from '../output.ts';

export const command: CommandSpec = defineCommand({
  usage: 'validate <path...>',
  summary: 'List the errors and warnings of a pool folder or config files',
  examples: ['pools/*', '- < config.ign'],
  flags: { ...CONFIG_FLAGS, ...JSON_FLAG },
  async run(settings, ...paths) {
    const findings: Finding[] = [];
    for (const target of await targetsOf(paths)) {
      findings.push(...(await composeTarget(target, settings)).findings);
    }
    const valid = findings.every(({ severity }) => severity !== 'error');
    const summary = `${valid ? 'Valid' : 'Not valid'}: ${summarize(findings)}`;
    if (settings.json) print(JSON.stringify({ valid, findings }));
    else for (const line of [...findings.map(formatFinding), summary]) print(line);
    return valid ? 0 : 1;
  },
});

function summarize(findings: Finding[]): string {
  const counts = ['error', 'warning'].map((word) => {
    const listed = findings.filter(({ severity }) => severity === word);
    const isTruncated = listed.some(({ code }) => code === 'more-findings');
    if (isTruncated) return `many ${word}s`;
    return `${listed.length} ${word}${listed.length === 1 ? '' : 's'}`;
  });
  return counts.join(', ');
}
