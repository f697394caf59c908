import type { Diagnostics, Report } from '../diagnostics.ts';
import { type ConfigFile, isButaneName, withoutTemplateSuffix } from '../folder.ts';
import { fitsLimit, parseDocuments } from '../syntax/documents.ts';
import { parseJson } from '../syntax/json.ts';
import { SourceLocation, SourceText } from '../syntax/source-location.ts';
import { ParseError, type Tree } from '../syntax/tree.ts';
import { parseYaml } from '../syntax/yaml.ts';
import { decodeText } from '../text.ts';

export const BUTANE = 'this is Butane, which is read only as a document of a .bu or .yaml file';

/** Parses a JSON or YAML file, in any supported encoding, and returns its non-empty documents. */
export function readDocuments(config: ConfigFile, diagnostics: Diagnostics): SourceLocation[] {
  const text = readText(config, diagnostics);
  return text === undefined ? [] : parseText(text, config, diagnostics);
}

/** Decodes a file, with line feeds for line ends. Returns undefined after an error. */
export function readText({ name, bytes }: ConfigFile, report: Report): string | undefined {
  if (!fitsLimit(bytes, SourceLocation.ofFile(name), report)) return undefined;
  // Concatenated files have byte order marks at the starts of lines.
  const text = decodeText(bytes)?.replace(/\r\n?/g, '\n').replaceAll('\n\ufeff', '\n');
  if (text === undefined) reportEncoding(name, bytes, report);
  return text;
}

export function mustBeJson(fileName: string): boolean {
  return /\.(ign|json)$/i.test(fileName);
}

/** Parses the text of a file, and returns its non-empty documents. */
export function parseText(
  text: string,
  { name, isSecret }: ConfigFile,
  diagnostics: Diagnostics,
): SourceLocation[] {
  const file = SourceLocation.ofFile(name);
  const configName = withoutTemplateSuffix(name);
  const isJson = mustBeJson(configName);
  const mistake = mistakenFormat(text, isJson);
  if (mistake) {
    diagnostics.error(file, ...mistake);
    return [];
  }

  const documents = parseDocuments(new SourceText(text, name, isSecret), diagnostics, () =>
    isJson ? [parseJson(text, diagnostics.budget)] : parseEither(text, configName, diagnostics),
  );
  const filled = documents?.filter(({ tree }) => isJson || tree?.kind !== 'null');
  if (filled?.length === 0) diagnostics.warn(file, 'empty-file', 'the file holds no document');
  return filled ?? [];
}

/** Recognises a file in the wrong format, for which a syntax error would be misleading. */
function mistakenFormat(text: string, isJson: boolean): [string, string] | undefined {
  const start = text.trimStart();
  if (start.startsWith('```')) return ['markdown', 'remove the ``` lines around the config'];
  if (!isJson || start.startsWith('{')) return undefined;
  if (start === '') return ['empty-file', 'the file is empty'];
  if (/^variant:/m.test(text)) return ['butane', BUTANE];
  if (/^\w+:/m.test(text)) return ['invalid-json', 'this is YAML, not JSON: name the file .yaml'];
  return undefined;
}

/** Tries JSON before YAML, because the JSON parser is far quicker and keeps Ignition's types. */
function parseEither(text: string, name: string, { budget }: Diagnostics): Tree[] {
  if (text.trimStart().startsWith('{')) {
    const { values } = budget;
    try {
      return [parseJson(text, budget)];
    } catch (error) {
      const mayBeYaml = /\.ya?ml$/i.test(name) || isButaneName(name) || /^---/m.test(text);
      const isSyntaxError = error instanceof ParseError && error.code === 'invalid-json';
      if (!mayBeYaml || !isSyntaxError) throw error;
      budget.values = values;
    }
  }
  return parseYaml(text, budget);
}

function reportEncoding(name: string, bytes: Uint8Array, report: Report): void {
  const text = new TextDecoder().decode(bytes);
  const offset = Math.max(0, text.indexOf('\ufffd'));
  const location = SourceLocation.atOffset(new SourceText(text, name), offset);
  report.error(location, 'not-text', 'this is not UTF-8 or UTF-16 text; save the file as UTF-8');
}
