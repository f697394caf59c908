export interface Report {
  /** How often each fault took effect. */
  injected: Record<string, number>;
  /** Counts that may have any value. */
  seen: Record<string, number>;
  /** The last log line of each server that exited while starting, and was restarted. */
  failedStarts: string[];
  /** One line for each violation. Every list must be empty. */
  harm: Record<
    'failed boots' | 'wrong payloads' | 'duplicate renders' | 'leaked objects',
    string[]
  >;
}

export function formatReport(title: string, { injected, seen, failedStarts, harm }: Report) {
  const rows = (heading: string, counts: [string, number][]) => [
    `  ${heading}`,
    ...counts.map(([name, count]) => `    ${name.padEnd(30)}${String(count).padStart(5)}`),
  ];
  return [
    title,
    ...rows('Faults injected', Object.entries(injected)),
    ...rows('Seen', [...Object.entries(seen), ['starts given up', failedStarts.length]]),
    ...failedStarts.map((cause) => `      ${cause}`),
    ...rows(
      'Must be 0',
      Object.entries(harm).map(([name, cases]) => [name, cases.length]),
    ),
    '',
  ].join('\n');
}
