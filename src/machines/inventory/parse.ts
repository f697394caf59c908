import type { Finding } from '../../ignition/finding.ts';
import { decodeText } from '../../ignition/text.ts';
import { type Machine, normalizeMac, normalizeUuid } from '../../pools/machine.ts';
import { readCsv } from './csv.ts';
import {
  type Inventory,
  inventoryError,
  type InventoryRow,
  unreadableInventory,
} from './inventory.ts';
import { OWN_COLUMNS, type RawRow, type ReportError } from './row.ts';
import { readYaml } from './yaml.ts';

/** A name is one segment of a URL, and one argument of a command. */
const NAME = /^[\p{L}\p{N}_][\p{L}\p{M}\p{N}_.-]{0,252}$/u;
const IDENTIFIERS = [
  { column: 'mac', normalize: normalizeMac, example: 'a MAC, such as 52:54:00:ab:cd:ef' },
  {
    column: 'uuid',
    normalize: normalizeUuid,
    example: 'a UUID: 32 hex digits, not all 0 or all F',
  },
];

/** Reads an inventory: as YAML if its name says so, and otherwise as CSV. */
export function parseInventory(file: string, bytes: Uint8Array): Inventory {
  const findings: Finding[] = [];
  const report: ReportError = (line, message) => findings.push(inventoryError(file, line, message));
  const text = decodeText(bytes);
  if (text === undefined) {
    return unreadableInventory(
      file,
      'not UTF-8 or UTF-16 text; in a spreadsheet, save it as "CSV UTF-8"',
    );
  }
  const read = /\.(ya?ml|json)$/i.test(file) ? readYaml : readCsv;
  const rows = read(text, report).flatMap((row) => {
    const machine = machineOf(row, report);
    return machine ? [{ line: row.line, machine }] : [];
  });
  reportRepeats(rows, report);
  return { file, rows, findings: findings.sort((a, b) => (a.line ?? 0) - (b.line ?? 0)) };
}

function machineOf({ line, cells }: RawRow, report: ReportError): Machine | undefined {
  for (const column of OWN_COLUMNS) {
    const value = cells.get(column);
    if (value) cells.set(column, value.trim());
  }
  const [name, pool] = [cells.get('name'), cells.get('pool')];
  if (!name || !pool) {
    report(line, name ? `machine ${name} has no pool` : 'this machine has no name');
    return undefined;
  }
  if (!NAME.test(name)) {
    const rule = 'may hold only letters, digits, underscores, and inner dots and dashes';
    report(line, `the name ${JSON.stringify(name)} ${rule}`);
  }
  const [mac, uuid] = IDENTIFIERS.map(({ column, normalize, example }) => {
    const value = cells.get(column);
    if (!value) return undefined;
    const normalized = normalize(value);
    if (normalized) cells.set(column, normalized);
    else report(line, `machine ${name}: ${JSON.stringify(value)} is not ${example}`);
    return normalized;
  });
  return { name, pool, mac, uuid, variables: Object.fromEntries(cells) };
}

function reportRepeats(rows: InventoryRow[], report: ReportError): void {
  for (const column of ['name', 'mac', 'uuid'] as const) {
    const firstLines = new Map<string, number>();
    for (const { line, machine } of rows) {
      // Host names that differ only in case are the same name.
      const value = machine[column]?.toLowerCase();
      if (value === undefined) continue;
      const first = firstLines.get(value);
      if (first === undefined) firstLines.set(value, line);
      else report(line, `the ${column} ${machine[column]} is already on line ${first}`);
    }
  }
}
