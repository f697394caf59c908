import { formatDiff } from '../diff/format.ts';
import type { Diff } from '../diff/schema.ts';
import { printJson } from './output.ts';

export interface DiffOutput {
  json: boolean;
}

export function printDiff(diff: Diff, { json }: DiffOutput): void {
  if (json) printJson(diff);
  // `print` would escape the tabs, which are the only control characters left in these lines.
  else process.stdout.write(`${formatDiff(diff).join('\n')}\n`);
}
