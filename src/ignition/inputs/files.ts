import type { Diagnostics } from '../diagnostics.ts';
import { type ConfigFile, isButaneName } from '../folder.ts';
import { fitsLimit, parseDocuments } from '../syntax/documents.ts';
import { parseJson } from '../syntax/json.ts';
import { SourceLocation, SourceText } from '../syntax/source-location.ts';
import { type Tree, Unreadable } from '../syntax/tree.ts';
import { parseYaml } from '../syntax/yaml.ts';
import { decodeText } from '../text.ts';

export const BUTANE = 'this is Butane: convert it with `butane`';

/** Leaves out Butane files, each of which must have been converted to a config beside it. */
export function withoutButane(files: ConfigFile[], review: Diagnostics): ConfigFile[] {
  const isButane = ({ name }: ConfigFile) => isButaneName(name);
  const stemOf = ({ name }: ConfigFile) => name.replace(/\.\w+$/, '');
  const configs = files.filter((file) => !isButane(file));
  const byStem = new Map(configs.map((file) => [stemOf(file), file]));

  for (const source of files.filter(isButane)) {
    const place = SourceLocation.ofFile(source.name);
    const converted = byStem.get(stemOf(source));
    if (!converted) review.error(place, 'butane', BUTANE);
    else if ((source.modifiedAtMs ?? 0) > (converted.modifiedAtMs ?? Infinity)) {
      const message = `is newer than ${converted.name}, which is what is used; run \`butane\` again`;
      review.warn(place, 'butane-newer', message);
    }
  }
  return configs;
}

/** The documents of a JSON or YAML file, however it was saved, without the empty ones. */
export function readDocuments({ name, bytes }: ConfigFile, review: Diagnostics): SourceLocation[] {
  const file = SourceLocation.ofFile(name);
  if (!fitsLimit(bytes, file, review)) return [];
  // Joining files leaves their byte order marks at the starts of lines.
  const text = decodeText(bytes)?.replace(/\r\n?/g, '\n').replaceAll('\n\ufeff', '\n');
  if (text === undefined) {
    reportEncoding(name, bytes, review);
    return [];
  }

  const mustBeJson = /\.(ign|json)$/i.test(name);
  const [code, message] = mistakenFormat(text, mustBeJson) ?? [];
  if (code && message) {
    review.error(file, code, message);
    return [];
  }

  const documents = parseDocuments(new SourceText(text, name), review, () =>
    mustBeJson ? [parseJson(text, review.allowance)] : parseEither(text, name, review),
  );
  const filled = documents?.filter(({ tree }) => mustBeJson || tree?.kind !== 'null');
  if (filled?.length === 0) review.warn(file, 'empty-file', 'the file holds no document');
  return filled ?? [];
}

/** What a parser's complaint about the first line would not explain. */
function mistakenFormat(text: string, mustBeJson: boolean): [string, string] | undefined {
  const start = text.trimStart();
  if (start.startsWith('```')) return ['markdown', 'remove the ``` lines around the config'];
  if (!mustBeJson || start.startsWith('{')) return undefined;
  if (start === '') return ['empty-file', 'the file is empty'];
  if (/^variant:/m.test(text)) return ['butane', BUTANE];
  if (/^\w+:/m.test(text)) return ['invalid-json', 'this is YAML, not JSON: name the file .yaml'];
  return undefined;
}

/** JSON is read as JSON where possible: that is far quicker, and keeps to Ignition's types. */
function parseEither(text: string, name: string, { allowance }: Diagnostics): Tree[] {
  if (text.trimStart().startsWith('{')) {
    const { values } = allowance;
    try {
      return [parseJson(text, allowance)];
    } catch (error) {
      const mayBeYaml = /\.ya?ml$/i.test(name) || /^---/m.test(text);
      if (!mayBeYaml || !(error instanceof Unreadable) || error.code !== 'invalid-json')
        throw error;
      allowance.values = values;
    }
  }
  return parseYaml(text, allowance);
}

function reportEncoding(name: string, bytes: Uint8Array, review: Diagnostics): void {
  const text = new TextDecoder().decode(bytes);
  const place = SourceLocation.atOffset(
    new SourceText(text, name),
    Math.max(0, text.indexOf('\ufffd')),
  );
  review.error(place, 'not-text', 'this is not UTF-8 or UTF-16 text; save the file as UTF-8');
}
