import type { Result } from './client.ts';

export function figure(name: string, value: number, unit = '', note = ''): void {
  const shown = value.toFixed(Number.isInteger(value) || value >= 20 ? 0 : 2);
  console.log(`${name.padEnd(48)}${shown.padStart(7)} ${unit.padEnd(5)}${note}`.trimEnd());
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
