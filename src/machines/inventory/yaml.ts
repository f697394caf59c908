import { MAX_EXPANDED_BYTES, MAX_VALUES } from '../../ignition/limits.ts';
import { SourceText } from '../../ignition/syntax/source-location.ts';
import { ParseError, type Tree } from '../../ignition/syntax/tree.ts';
import { parseYaml } from '../../ignition/syntax/yaml.ts';
import { columnName, type RawRow, type ReportError } from './row.ts';

const EXPECTED = 'the inventory must be a list of maps, such as "- {name: w-1, pool: worker}"';

/** Reads a list of maps. Scalars stay text, and a null is an empty cell. */
export function readYaml(text: string, report: ReportError): RawRow[] {
  const source = new SourceText(text);
  const lineAt = (offset: number): number => source.locate(offset, '').line ?? 1;

  function rowOf(item: Tree): RawRow[] {
    if (item.kind !== 'object') {
      if (item.kind !== 'null') report(lineAt(item.offset), EXPECTED);
      return [];
    }
    const cells = new Map<string, string>();
    for (const { key, offset, value } of item.members) {
      const quoted = JSON.stringify(key);
      if (cells.has(columnName(key))) report(lineAt(offset), `the key ${quoted} is repeated`);
      if (!('text' in value)) report(lineAt(offset), `${quoted} must be text, not a list or a map`);
      cells.set(columnName(key), 'text' in value && value.kind !== 'null' ? value.text : '');
    }
    return [{ line: lineAt(item.offset), cells }];
  }

  try {
    const budget = { values: MAX_VALUES, expandedBytes: MAX_EXPANDED_BYTES };
    const documents = parseYaml(text, budget).filter(({ kind }) => kind !== 'null');
    if (documents.length === 0) report(undefined, 'the file is empty; write [] for no machines');
    return documents.flatMap((document) => {
      if (document.kind === 'list') return document.items.flatMap(rowOf);
      report(lineAt(document.offset), EXPECTED);
      return [];
    });
  } catch (error) {
    if (!(error instanceof ParseError)) throw error;
    report(lineAt(error.offset), error.message);
    return [];
  }
}
