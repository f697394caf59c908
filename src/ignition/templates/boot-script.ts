import { Diagnostics } from '../diagnostics.ts';
import type { Finding } from '../finding.ts';
import { type ConfigFile, isBootTemplate } from '../folder.ts';
import { readText } from '../inputs/files.ts';
import { SourceLocation, SourceText } from '../syntax/source-location.ts';
import { lookUp, type Placeholder, scanPlaceholders, type Variables } from './placeholders.ts';

/** iPXE has no quoting or escaping, so a value that it would read as syntax can only be refused. */
const SYNTAX = [
  { pattern: /[\s\p{Cc}]/u, what: 'a space, a line break or a control character' },
  { pattern: /[${}\\"]/, what: 'one of $ { } \\ "' },
  { pattern: /^[|&;]+$/, what: 'only | & or ;' },
];
/** At the start of a word, these begin a comment and an option. */
const SYNTAX_AT_WORD_START = /^[#-]/;

/** A pool's iPXE template, parsed once for all its machines. */
export class BootTemplate {
  readonly #source: SourceText;
  readonly #text: string;
  readonly #placeholders: Placeholder[];
  readonly #findings: Finding[];

  /** The pool's own template wins over an included one, and a later include over an earlier one. */
  static among(files: ConfigFile[]): BootTemplate | undefined {
    const byLayer = files.filter(isBootTemplate).sort((a, b) => (a.layer ?? 0) - (b.layer ?? 0));
    const file = byLayer.at(-1);
    return file && new BootTemplate(file);
  }

  private constructor(file: ConfigFile) {
    const diagnostics = new Diagnostics();
    this.#text = readText(file, diagnostics) ?? '';
    this.#source = new SourceText(this.#text, file.name, file.isSecret);
    this.#placeholders = scanPlaceholders(this.#text);
    if (!diagnostics.failed && !/^#![gi]pxe\s/.test(this.#text)) {
      const message = 'the first line must be #!ipxe, or iPXE will not run the script';
      diagnostics.error(SourceLocation.atOffset(this.#source, 0), 'not-an-ipxe-script', message);
    }
    this.#findings = diagnostics.findings();
  }

  /** Makes one machine's script, which is absent exactly when there is an error. */
  fill(row: Variables, userDataUrl: string): { script?: string; findings: Finding[] } {
    const variables = { ...row, userdataurl: userDataUrl };
    const diagnostics = new Diagnostics();
    for (const finding of this.#findings) diagnostics.add(finding);
    let script = '';
    let end = 0;
    for (const placeholder of this.#placeholders) {
      const { offset, length } = placeholder;
      const location = SourceLocation.atOffset(this.#source, offset);
      const startsWord = /\s/.test(this.#text.charAt(offset - 1));
      const value = valueOf(placeholder, variables, location, startsWord);
      if (typeof value === 'string') script += this.#text.slice(end, offset) + value;
      else diagnostics.error(location, value.code, value.problem);
      end = offset + length;
    }
    const findings = diagnostics.findings();
    return diagnostics.failed ? { findings } : { script: script + this.#text.slice(end), findings };
  }

  /** Finds what `fill` would, where the URL of the boot listener is not known. */
  check(row: Variables): Finding[] {
    return this.fill(row, 'http://boot.invalid/user-data').findings;
  }
}

function valueOf(
  placeholder: Placeholder,
  variables: Variables,
  location: SourceLocation,
  startsWord: boolean,
): string | { code: string; problem: string } {
  if (placeholder.kind === 'literal') return placeholder.text;
  if (placeholder.kind === 'invalid') {
    return { code: 'invalid-placeholder', problem: placeholder.problem };
  }
  const value = lookUp(variables, placeholder.name, location);
  if (typeof value !== 'string') return value;
  const what =
    startsWord && SYNTAX_AT_WORD_START.test(value)
      ? '# or - at its start'
      : SYNTAX.find(({ pattern }) => pattern.test(value))?.what;
  if (!what) return value;
  const problem = `${placeholder.name} has ${what}, which iPXE would not take as one word of text`;
  return { code: 'value-is-ipxe-syntax', problem };
}
