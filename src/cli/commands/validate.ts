import { formatFinding, type Finding } from '../../ignition/finding.ts';
import { composeTarget, targetsOf } from '../config-paths.ts';
import { print } from '../output.ts';

export interface ValidateOptions {
  roles?: string[];
  json?: boolean;
}

/** Prints every finding. Returns the exit code, which warnings leave at 0. */
export async function validate(paths: string[], options: ValidateOptions): Promise<number> {
  const findings: Finding[] = [];
  for (const target of await targetsOf(paths)) {
    findings.push(...(await composeTarget(target, options.roles)).findings);
  }
  const valid = findings.every(({ severity }) => severity !== 'error');
  const lines = options.json
    ? [JSON.stringify({ valid, findings })]
    : [...findings.map(formatFinding), `${valid ? 'Valid' : 'Not valid'}: ${tally(findings)}`];
  for (const line of lines) print(line);
  return valid ? 0 : 1;
}

function tally(findings: Finding[]): string {
  const counts = ['error', 'warning'].map((word) => {
    const listed = findings.filter(({ severity }) => severity === word);
    const isCut = listed.some(({ code }) => code === 'more-findings');
    if (isCut) return `many ${word}s`;
    return `${listed.length} ${word}${listed.length === 1 ? '' : 's'}`;
  });
  return counts.join(', ');
}
