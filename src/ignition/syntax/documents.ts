import type { Diagnostics } from '../diagnostics.ts';
import { MAX_CONFIG_BYTES, mebibytes } from '../limits.ts';
import { parseJson } from './json.ts';
import { SourceLocation, SourceText } from './source-location.ts';
import { type Tree, Unreadable } from './tree.ts';

/** The one document in `bytes`, read with no more leniency than a node has. */
export function readServedJson(
  bytes: Uint8Array,
  home: SourceLocation | undefined,
  review: Diagnostics,
): SourceLocation | undefined {
  if (!fitsLimit(bytes, home, review)) return undefined;
  const text = new TextDecoder('utf-8', { ignoreBOM: true }).decode(bytes);
  const problem = whyNotJson(text);
  if (problem) {
    review.error(home, 'invalid-json', problem);
    return undefined;
  }
  return parseDocuments(new SourceText(text, home), review, () => [
    parseJson(text, review.allowance),
  ])?.[0];
}

export function fitsLimit(
  bytes: Uint8Array,
  place: SourceLocation | undefined,
  review: Diagnostics,
): boolean {
  if (bytes.length <= MAX_CONFIG_BYTES) return true;
  review.error(
    place,
    'too-large',
    `the config is over the limit of ${mebibytes(MAX_CONFIG_BYTES)}`,
  );
  return false;
}

/** The root of each document that `parse` gives, or undefined once its error is reported. */
export function parseDocuments(
  origin: SourceText,
  review: Diagnostics,
  parse: () => Tree[],
): SourceLocation[] | undefined {
  try {
    return parse().map((tree) => new SourceLocation(origin, tree));
  } catch (error) {
    if (!(error instanceof Unreadable)) throw error;
    review.error(SourceLocation.atOffset(origin, error.offset), error.code, error.message);
    return undefined;
  }
}

function whyNotJson(text: string): string | undefined {
  if (text.startsWith('\ufeff')) return 'the config starts with a byte order mark';
  if (text.startsWith('\x1f\ufffd')) return 'the config is gzip data, not JSON';
  const first = /\S/.exec(text)?.[0];
  if (first === '<') return 'the config is HTML or XML, such as an error page, not JSON';
  return first ? undefined : 'the config is empty, and would leave a node unconfigured';
}
