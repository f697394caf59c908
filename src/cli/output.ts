// Results go to standard output and everything else to standard error. Control characters are
// escaped, so that text from clients or configs cannot control the terminal.
import { formatDuration } from '../base/duration.ts';
import { printable } from '../base/escape.ts';
import { toggle } from '../settings/values.ts';
import { PARTIAL_WARNING } from '../telemetry/advice.ts';

export const JSON_FLAG = { json: toggle('Print JSON, for scripts') };

export function print(...lines: string[]): void {
  process.stdout.write(lines.map((line) => `${printable(line)}\n`).join(''));
}

export function printStderr(...lines: string[]): void {
  process.stderr.write(lines.map((line) => `${printable(line)}\n`).join(''));
}

const warned = new Set<string>();

/** Prints each warning once, since a command may make many calls that give the same one. */
export function warn(line: string): void {
  if (!warned.has(line)) printStderr(`warning: ${line}`);
  warned.add(line);
}

export function warnIfPartial({ partial }: { partial?: true | undefined }): void {
  if (partial) warn(PARTIAL_WARNING);
}

/** The output stays valid JSON, since `printable` uses JSON's escapes. */
export function printJson(value: unknown): void {
  print(...JSON.stringify(value, undefined, 2).split('\n'));
}

export function printTable<Row>(
  rows: Row[],
  columns: Record<string, (row: Row) => string | number | undefined>,
): void {
  const cells = [
    Object.keys(columns),
    ...rows.map((row) => Object.values(columns).map((cell) => printable(`${cell(row) ?? '-'}`))),
  ];
  const widths = Object.keys(columns).map((_, column) =>
    cells.reduce((width, line) => Math.max(width, line[column]?.length ?? 0), 0),
  );
  const pad = (cell: string, column: number): string => cell.padEnd(widths[column] ?? 0);
  for (const line of cells) print(line.map(pad).join('  ').trimEnd());
}

/** Formats a timestamp as `3m ago` or `in 5h30m`. */
export function relativeTime(time: string | undefined): string | undefined {
  if (time === undefined) return undefined;
  const ms = Date.parse(time) - Date.now();
  if (Math.abs(ms) < 1000) return 'now';
  return ms < 0 ? `${formatDuration(-ms)} ago` : `in ${formatDuration(ms)}`;
}
