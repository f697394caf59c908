import type { ConfigFile } from '../folder.ts';
import type { Review } from '../review.ts';
import { fitsLimit, parseDocuments } from '../syntax/documents.ts';
import { parseJson } from '../syntax/json.ts';
import { Origin, Place } from '../syntax/place.ts';
import { Unreadable, type Tree } from '../syntax/tree.ts';
import { parseYaml } from '../syntax/yaml.ts';
import { decodeText } from '../text.ts';

export const BUTANE = 'this is Butane: convert it with `butane`';

/** Leaves out `.bu` files, each of which must have been converted to a config beside it. */
export function withoutButane(files: ConfigFile[], review: Review): ConfigFile[] {
  const isButane = ({ name }: ConfigFile) => /\.bu$/i.test(name);
  const stemOf = ({ name }: ConfigFile) => name.replace(/\.\w+$/, '');
  const configs = files.filter((file) => !isButane(file));
  const byStem = new Map(configs.map((file) => [stemOf(file), file]));

  for (const source of files.filter(isButane)) {
    const place = Place.ofFile(source.name);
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
export function readDocuments({ name, bytes }: ConfigFile, review: Review): Place[] {
  const file = Place.ofFile(name);
  if (!fitsLimit(bytes, file, review)) return [];
  const text = decodeText(bytes)?.replace(/\r\n?/g, '\n');
  if (text === undefined) {
    reportEncoding(name, bytes, review);
    return [];
  }

  const mustBeJson = /\.(ign|json)$/i.test(name);
  if (mustBeJson && /^variant:/m.test(text)) {
    review.error(file, 'butane', BUTANE);
    return [];
  }
  if (mustBeJson && text.trim() === '') {
    review.error(file, 'empty-file', 'the file is empty');
    return [];
  }

  const documents = parseDocuments(new Origin(text, name), review, () =>
    mustBeJson ? [parseJson(text, review.allowance)] : parseEither(text, name, review),
  );
  const filled = documents?.filter(({ tree }) => mustBeJson || tree?.kind !== 'null');
  if (filled?.length === 0) review.warn(file, 'empty-file', 'the file holds no document');
  return filled ?? [];
}

/** JSON is read as JSON where possible: that is far quicker, and keeps to Ignition's types. */
function parseEither(text: string, name: string, { allowance }: Review): Tree[] {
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

function reportEncoding(name: string, bytes: Uint8Array, review: Review): void {
  const text = new TextDecoder().decode(bytes);
  const place = Place.atOffset(new Origin(text, name), Math.max(0, text.indexOf('\ufffd')));
  review.error(place, 'not-text', 'this is not UTF-8 or UTF-16 text; save the file as UTF-8');
}
