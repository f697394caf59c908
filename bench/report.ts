import type { Result } from './client.ts';

export function figure(name: string, value: number, unit = '', note = ''): void {
  console.log(`${name.padEnd(48)}${amount(value).padStart(7)} ${unit.padEnd(5)}${note}`.trimEnd());
}

export function amount(value: number, unit = ''): string {
  return `${value.toFixed(Number.isInteger(value) || value >= 20 ? 0 : 2)} ${unit}`.trimEnd();
}

/** Returns a table's cell for a figure that has an upper limit. */
export function marked(value: number, limit: number, unit = ''): string {
  return `${amount(value, unit)}, ${value <= limit ? 'met' : '**missed**'}`;
}

/** Prints a Markdown table, as docs/performance.md has it. */
export function table(head: string[], rows: string[][]): void {
  const widths = head.map((_, at) => Math.max(...[head, ...rows].map((row) => row[at].length)));
  const line = (cells: string[]) =>
    `| ${cells.map((cell, at) => cell.padEnd(widths[at])).join(' | ')} |\n`;
  console.log([head, widths.map((width) => '-'.repeat(width)), ...rows].map(line).join(''));
}

/** Prints a figure with its target. A miss is not an error, because it depends on the machine. */
export function atMost(limit: number, name: string, value: number, unit = ''): void {
  figure(name, value, unit, `${value <= limit ? 'met   ' : 'MISSED'} (at most ${limit})`);
}

/** Prints the results of many boots. A failed boot is an error on any machine. */
export function reportBoots(boots: { result: Result; retries: number }[]): void {
  const count = (wanted: Result) => boots.filter(({ result }) => result === wanted).length;
  figure('Nodes served', count('served'));
  figure(
    'Retries',
    boots.reduce((sum, { retries }) => sum + retries, 0),
  );
  atMost(0, 'Nodes never answered', count('retry'));
  atMost(0, 'Nodes refused', count('refused'));
  atMost(0, 'Bodies cut or wrong', count('cut') + count('wrong'));
  if (count('served') < boots.length) process.exitCode = 1;
}
