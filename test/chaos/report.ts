/** Counts that may have any value, in the order of the report. */
const SEEN = [
  'fetches',
  'fetches by the real client',
  'fetches that had to retry',
  'fetches by machines',
  'fetches with limited tokens',
  'fetches from user-data Secrets',
  'check-ins',
  'copies of limited tokens turned away',
  'bodies cut by kill -9',
  'renders',
  'renders lost and redone',
  'renders past their deadline',
  'starts given up',
] as const;

const HARMS = [
  'failed boots',
  'failed check-ins',
  'wrong payloads',
  'uses beyond a limit',
  'duplicate renders',
  'leaked objects',
] as const;

type Seen = (typeof SEEN)[number];

/** What a run has counted so far. */
export class Tally {
  readonly seen = Object.fromEntries(SEEN.map((name) => [name, 0])) as Record<Seen, number>;
  /** One line for each violation. Every list must stay empty. */
  readonly harm = Object.fromEntries(HARMS.map((name) => [name, [] as string[]])) as Record<
    (typeof HARMS)[number],
    string[]
  >;

  count(name: Seen, amount = 1): void {
    this.seen[name] += amount;
  }
}

export interface Report extends Pick<Tally, 'seen' | 'harm'> {
  /** How often each fault took effect. */
  injected: Record<string, number>;
  /** The last log line of each server that exited while starting, and was restarted. */
  failedStarts: string[];
}

export function formatFaults(title: string, { injected, failedStarts }: Report): string {
  const rows = Object.entries(injected).map(
    ([name, count]) => `  ${name.padEnd(32)}${String(count).padStart(4)}`,
  );
  const starts = failedStarts.map((cause) => `  A start was given up: ${cause}`);
  return [title, ...rows, ...starts, ''].join('\n');
}

/** Formats the table of docs/contributing.md, with a column for each report. */
export function formatCounts(reports: Record<string, Report>): string {
  const columns = Object.values(reports);
  const row = (name: string, countOf: (report: Report) => number) => [
    name[0].toUpperCase() + name.slice(1).replace('kill -9', '`kill -9`'),
    ...columns.map((report) => countOf(report).toLocaleString('en-US')),
  ];
  const heading = ['Count', ...Object.keys(reports)];
  const rows = [
    row('faults and changes', ({ injected }) => Object.values(injected).reduce((a, b) => a + b, 0)),
    ...SEEN.map((name) => row(name, ({ seen }) => seen[name])),
    ...HARMS.map((name) => row(name, ({ harm }) => harm[name].length)),
  ];
  const widths = heading.map((_, at) => Math.max(...[heading, ...rows].map((it) => it[at].length)));
  const rule = widths.map((width, at) => (at === 0 ? '-' : ':').padStart(width, '-'));
  const pad = (cell: string, at: number) =>
    at === 0 ? cell.padEnd(widths[at]) : cell.padStart(widths[at]);
  return [heading, rule, ...rows].map((cells) => `| ${cells.map(pad).join(' | ')} |`).join('\n');
}
