import { overLimit } from '../../base/size.ts';
import type { Diagnostics, Report } from '../diagnostics.ts';
import { MAX_CONFIG_BYTES } from '../limits.ts';
import { parseJson } from './json.ts';
import { SourceLocation, SourceText } from './source-location.ts';
import { ParseError, type Tree } from './tree.ts';

/** Parses one JSON document as strictly as a node does. */
export function readServedJson(
  bytes: Uint8Array,
  origin: SourceLocation | undefined,
  diagnostics: Diagnostics,
): SourceLocation | undefined {
  if (!fitsLimit(bytes, origin, diagnostics)) return undefined;
  const text = new TextDecoder('utf-8', { ignoreBOM: true }).decode(bytes);
  const problem = whyNotJson(text);
  if (problem) {
    diagnostics.error(origin, 'invalid-json', problem);
    return undefined;
  }
  const parse = () => [parseJson(text, diagnostics.budget)];
  return parseDocuments(new SourceText(text, origin), diagnostics, parse)?.[0];
}

export function fitsLimit(
  bytes: Uint8Array,
  location: SourceLocation | undefined,
  report: Report,
): boolean {
  if (bytes.length <= MAX_CONFIG_BYTES) return true;
  // A reader of a stream stops one byte past the limit, so that size is only a lower bound.
  const bound = bytes.length === MAX_CONFIG_BYTES + 1 ? 'at least ' : '';
  const message = `the config is ${bound}${overLimit(bytes.length, MAX_CONFIG_BYTES)}`;
  report.error(location, 'too-large', message);
  return false;
}

/** Returns the root of each parsed document. On a parse error, reports it and returns nothing. */
export function parseDocuments(
  source: SourceText,
  report: Report,
  parse: () => Tree[],
): SourceLocation[] | undefined {
  try {
    return parse().map((tree) => new SourceLocation(source, tree));
  } catch (error) {
    if (!(error instanceof ParseError)) throw error;
    report.error(SourceLocation.atOffset(source, error.offset), error.code, error.message);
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
