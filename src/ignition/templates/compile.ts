import { LOCAL_KEYS } from '../butane/local-files.ts';
import type { Diagnostics, Report } from '../diagnostics.ts';
import { isDataUrl, percentEncode } from '../syntax/data-url.ts';
import { SourceLocation } from '../syntax/source-location.ts';
import { foldKey, type ScalarTree, type Tree } from '../syntax/tree.ts';
import { hasMarker, MARKER, type ParsedTemplate } from './parse.ts';
import { lookUp, type Variables } from './placeholders.ts';

/** Gives a value of a template for one machine, and reports each variable that it lacks. */
export type Fill<T> = (variables: Variables, report: Diagnostics) => T;

/**
 * Prepares a template's documents to be filled. Values go into scalars that are already parsed, so
 * no value can change a document's structure. Parts without a variable are shared by all machines.
 */
export function compileDocuments(template: ParsedTemplate, report: Report): Fill<SourceLocation[]> {
  const compiler = new Compiler(template, report);
  const fills = template.documents.map((tree) => compiler.compile(tree, []) ?? (() => tree));
  return (...machine) => fills.map((fill) => new SourceLocation(template.source, fill(...machine)));
}

class Compiler {
  readonly #template: ParsedTemplate;
  readonly #report: Report;

  constructor(template: ParsedTemplate, report: Report) {
    this.#template = template;
    this.#report = report;
  }

  /** Returns undefined if the value has no placeholder. `keys` lead to it from the root. */
  compile(tree: Tree, keys: string[]): Fill<Tree> | undefined {
    if (tree.kind === 'list') {
      const fills = tree.items.map((item) => this.compile(item, keys));
      if (!fills.some(Boolean)) return undefined;
      return (variables, report) => {
        const items = tree.items.map((item, at) => fills[at]?.(variables, report) ?? item);
        return { kind: 'list', offset: tree.offset, items };
      };
    }
    if (tree.kind !== 'object') return hasMarker(tree.text) ? this.#scalar(tree, keys) : undefined;

    const fills = tree.members.map(({ key, offset, value }) => {
      if (hasMarker(key)) this.#refuse(offset, 'a variable can be in a value, but not in a key');
      return this.compile(value, [...keys, foldKey(key)]);
    });
    if (!fills.some(Boolean)) return undefined;
    return (variables, report) => {
      const members = tree.members.map((member, at) => {
        const value = fills[at]?.(variables, report);
        return value ? { key: member.key, offset: member.offset, value } : member;
      });
      return { kind: 'object', offset: tree.offset, members };
    };
  }

  #scalar({ text, offset }: ScalarTree, keys: string[]): Fill<Tree> {
    const [parent, key = ''] = [keys.at(-2), keys.at(-1)];
    const isData = key === 'source' && isDataUrl(text);
    if (LOCAL_KEYS.has(key)) {
      this.#refuse(offset, 'the path of a local file cannot hold a variable');
    } else if ((parent === 'merge' || parent === 'replace') && (isData || key === 'inline')) {
      const message = 'a config within a config cannot hold a variable; give it its own template';
      this.#refuse(offset, message);
    }
    // A value in base64 data must be base64 itself, which the rules for URLs check.
    const encode = isData && !/^[^,]*;base64,/.test(text) ? percentEncode : String;
    const pieces = text
      .split(MARKER)
      .map((piece, at) => (at % 2 === 0 ? () => piece : this.#placeholder(piece, encode)));
    return (variables, report) => {
      const filled = pieces.map((piece) => piece(variables, report)).join('');
      // A plain scalar takes the type of its field, so a value can be a number or a boolean.
      return { kind: 'plain', offset, text: filled };
    };
  }

  #placeholder(number: string, encode: (value: string) => string): Fill<string> {
    const { placeholders, source } = this.#template;
    const placeholder = placeholders[parseInt(number, 36)];
    if (placeholder?.kind === 'literal') return () => encode(placeholder.text);
    if (placeholder?.kind !== 'variable') return () => '';
    const location = SourceLocation.atOffset(source, placeholder.offset);
    return (variables, report) => {
      const value = lookUp(variables, placeholder.name, location);
      if (typeof value !== 'string') {
        report.error(location, value.code, value.problem);
        return '';
      }
      // A short template can repeat a long value many times.
      report.budget.expandedBytes -= value.length;
      return report.isOverBudget ? '' : encode(value);
    };
  }

  #refuse(offset: number, message: string): void {
    const location = SourceLocation.atOffset(this.#template.source, offset);
    this.#report.error(location, 'misplaced-variable', message);
  }
}
