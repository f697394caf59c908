// What commands print. Results go to standard output, remarks to standard error, and text from
// clients or configs cannot steer the terminal.
import { formatDuration } from '../base/duration.ts';
import { printable } from '../base/escape.ts';

export function print(...lines: string[]): void {
  process.stdout.write(lines.map((line) => `${printable(line)}\n`).join(''));
}

export function remark(...lines: string[]): void {
  process.stderr.write(lines.map((line) => `${printable(line)}\n`).join(''));
}

export function warn(line: string): void {
  remark(`warning: ${line}`);
}

export function warnIfPartial({ partial }: { partial?: true | undefined }): void {
  if (partial) warn('a replica did not reply, so what only it has seen is missing');
}

/** Control characters stay valid JSON, since `printable` spells them as JSON does. */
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

/** `3m ago` or `in 5h30m`. */
export function relative(time: string | undefined): string | undefined {
  if (time === undefined) return undefined;
  const ms = Date.parse(time) - Date.now();
  if (Math.abs(ms) < 1000) return 'now';
  return ms < 0 ? `${formatDuration(-ms)} ago` : `in ${formatDuration(ms)}`;
}

export function formatSize(bytes: number): string {
  if (bytes < 1024) return `${bytes} B`;
  return bytes < 2 ** 20
    ? `${(bytes / 1024).toFixed(1)} KiB`
    : `${(bytes / 2 ** 20).toFixed(1)} MiB`;
}
