import type { SourceLocation } from '../syntax/source-location.ts';

/** A machine's values, under lower-case names. */
export type Variables = Record<string, string>;

/** One `{{…}}` in a template's text. */
export type Placeholder = { offset: number; length: number } & (
  | { kind: 'variable'; name: string }
  | { kind: 'literal'; text: string }
  | { kind: 'invalid'; problem: string }
);

/** Why a variable has no value. It names the variable, and never quotes a value. */
export interface MissingValue {
  code: 'unknown-variable' | 'empty-variable';
  problem: string;
}

/** Of three braces the last two open a placeholder, so that `${{{.name}}}` works. */
const PLACEHOLDER =
  /\{\{(?!\{)(?:[ \t]*(?:\.(?<name>[\p{L}\p{N}_-]+)|(?<escape>"\{\{"))[ \t]*\}\})?/gu;
const LOGIC = /^[- \t]*(?:if|else|end|range|with|define|template|block|include)\b/;
const ESCAPE_ADVICE = 'write {{"{{"}} for two braces that are meant as text';

/** Finds every `{{` in a text, in order. Variable names are returned in lower case. */
export function scanPlaceholders(text: string): Placeholder[] {
  return Array.from(text.matchAll(PLACEHOLDER), (match): Placeholder => {
    const place = { offset: match.index, length: match[0].length };
    const { name, escape } = match.groups ?? {};
    if (name) return { ...place, kind: 'variable', name: name.toLowerCase() };
    if (escape) return { ...place, kind: 'literal', text: '{{' };
    const problem = LOGIC.test(text.slice(place.offset + 2, place.offset + 32))
      ? 'templates have no logic, only variables such as {{.name}}; give machines that differ a pool each'
      : `this is not a variable such as {{.name}}; ${ESCAPE_ADVICE}`;
    return { ...place, kind: 'invalid', problem };
  });
}

/** Returns the value of a variable, whose name is in lower case, or why it has none. */
export function lookUp(
  variables: Variables,
  name: string,
  at: SourceLocation,
): string | MissingValue {
  if (!Object.hasOwn(variables, name)) {
    const known = Object.keys(variables).join(', ');
    const problem = `unknown variable ${at.quote(name)}; this machine has ${known}`;
    return { code: 'unknown-variable', problem };
  }
  const value = variables[name];
  if (value) return value;
  return { code: 'empty-variable', problem: `needs ${name}, which is empty for this machine` };
}
