import { posix } from 'node:path';
import type { Diagnostics } from '../diagnostics.ts';
import {
  belongsToPool,
  type ConfigFile,
  isBootTemplate,
  withoutTemplateSuffix,
} from '../folder.ts';
import { mustBeJson, parseText, readText } from '../inputs/files.ts';
import { SourceLocation, SourceText } from '../syntax/source-location.ts';
import type { Tree } from '../syntax/tree.ts';
import { type Placeholder, scanPlaceholders } from './placeholders.ts';

/**
 * A marker stands for a placeholder while the text is parsed. It holds the placeholder's number
 * between Unicode noncharacters, and is as long as the placeholder, so that columns stay true.
 */
const MARKER_START = '\ufdd0';
const MARKER_END = '\ufdd1';
export const MARKER = /\ufdd0([\da-z]+)\ufdd1+/g;
const JSON_STRING_OR_MARKER = /"[^"\\]*(?:\\.[^"\\]*)*"|\ufdd0([\da-z]+)\ufdd1+/g;

/** A template that has been parsed with a marker in place of each placeholder. */
export interface ParsedTemplate {
  file: ConfigFile;
  source: SourceText;
  documents: Tree[];
  placeholders: Placeholder[];
}

export function hasMarker(text: string): boolean {
  return text.includes(MARKER_START);
}

/** Returns undefined for a template that is not a config, and after an error. */
export function parseTemplate(
  file: ConfigFile,
  diagnostics: Diagnostics,
): ParsedTemplate | undefined {
  const configName = withoutTemplateSuffix(posix.basename(file.name));
  if (isBootTemplate(file)) return undefined;
  if (!belongsToPool(configName)) {
    const message =
      'is ignored: a template is boot.ipxe.tpl, or its name ends in .bu.tpl, .ign.tpl or .yaml.tpl';
    diagnostics.warn(SourceLocation.ofFile(file.name), 'template-not-a-config', message);
    return undefined;
  }
  const text = readText(file, diagnostics);
  if (text === undefined) return undefined;

  const placeholders = scanPlaceholders(text);
  const invalid = placeholders.filter((placeholder) => placeholder.kind === 'invalid');
  const written = new SourceText(text, file.name);
  for (const { offset, problem } of invalid) {
    diagnostics.error(SourceLocation.atOffset(written, offset), 'invalid-placeholder', problem);
  }
  if (invalid.length > 0) return undefined;

  let marked = withMarkers(text, placeholders);
  if (mustBeJson(configName)) marked = quoteBareMarkers(marked);
  const documents = parseText(marked, file, diagnostics).flatMap(({ tree }) => tree ?? []);
  return {
    file,
    source: new SourceText(marked, file.name, file.isSecret),
    documents,
    placeholders,
  };
}

function withMarkers(text: string, placeholders: Placeholder[]): string {
  let marked = '';
  let end = 0;
  for (const [number, { offset, length }] of placeholders.entries()) {
    marked += text.slice(end, offset) + marker(number.toString(36), length);
    end = offset + length;
  }
  return marked + text.slice(end);
}

/** JSON has no unquoted text, as `"uid": {{.uid}}` would need. */
function quoteBareMarkers(json: string): string {
  return json.replace(JSON_STRING_OR_MARKER, (match, number?: string) =>
    number ? `"${marker(number, match.length - 2)}"` : match,
  );
}

function marker(number: string, length: number): string {
  return (MARKER_START + number + MARKER_END).padEnd(length, MARKER_END);
}
