import { CsvError, parse } from 'csv-parse/sync';
import { columnName, OWN_COLUMNS, type RawRow, type ReportError } from './row.ts';

const DELIMITERS = [',', ';', '\t'];
const BAD_QUOTE = 'a quote in this row is not closed, or text follows it';

interface Line {
  line: number;
  cells: string[];
}

/** The records up to the first that cannot be parsed, and the line on which that one starts. */
interface Table {
  records: Line[];
  brokenLine?: number;
}

/**
 * Reads the rows below the header, which is the first row with the columns `name` and `pool`.
 * The delimiter is the one with which there is such a row.
 */
export function readCsv(text: string, report: ReportError): RawRow[] {
  // A cell's line breaks must not depend on the system that saved the file.
  const normalized = text.replace(/\r\n?/g, '\n');
  const brokenLines: number[] = [];
  for (const delimiter of DELIMITERS) {
    const { records, brokenLine } = parseTable(normalized, delimiter);
    const header = records.find(isHeader);
    if (brokenLine) brokenLines.push(brokenLine);
    if (!header) continue;
    const columns = header.cells.map(columnName);
    const repeated = columns.find((name, at) => name && columns.indexOf(name) < at);
    if (repeated) report(header.line, `the column ${JSON.stringify(repeated)} is repeated`);
    if (brokenLine) report(brokenLine, BAD_QUOTE);
    return records
      .filter((record) => record.line > header.line && !isSkipped(record, columns))
      .map((record) => rowOf(record, columns, report));
  }
  if (brokenLines.length === DELIMITERS.length) report(Math.max(...brokenLines), BAD_QUOTE);
  report(
    undefined,
    'no row names the columns "name" and "pool", between commas, semicolons or tabs',
  );
  return [];
}

function parseTable(text: string, delimiter: string): Table {
  const records: Line[] = [];
  let line = 1;
  try {
    parse(text, {
      delimiter,
      trim: true,
      relax_quotes: true,
      relax_column_count: true,
      on_record(cells, { lines }) {
        records.push({ line, cells });
        line = lines + 1;
        return undefined;
      },
    });
    return { records };
  } catch (error) {
    if (error instanceof CsvError) return { records, brokenLine: line };
    throw error;
  }
}

function isHeader({ cells }: Line): boolean {
  const columns = cells.map(columnName);
  return columns.includes('name') && columns.includes('pool');
}

/** A `#` starts a comment only in a column whose values cannot start with one. */
function isSkipped({ cells }: Line, [firstColumn = '']: string[]): boolean {
  if (cells[0]?.startsWith('#') && OWN_COLUMNS.includes(firstColumn)) return true;
  return cells.every((cell) => cell.trim() === '');
}

function rowOf({ line, cells }: Line, columns: string[], report: ReportError): RawRow {
  const width = columns.findLastIndex(Boolean) + 1;
  if (cells.slice(width).some(Boolean)) {
    report(line, 'this row has more cells than the header; quote a value that holds the delimiter');
  }
  const entries = columns.map((name, at): [string, string] => [name, cells[at] ?? '']);
  return { line, cells: new Map(entries.filter(([name]) => name)) };
}
