import type { Budget } from '../diagnostics.ts';
import { MAX_DEPTH } from '../limits.ts';
import { INVISIBLE, type Member, ParseError, tooDeep, tooManyValues, type Tree } from './tree.ts';

const LITERAL = /true|false|null|-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?/y;
const ESCAPE = /\\(?:["\\/bfnrt]|u[\da-fA-F]{4})/y;
// eslint-disable-next-line no-control-regex -- JSON forbids exactly these inside a string
const STRING_STOP = /["\\\x00-\x1f]/g;

/**
 * Parses strict JSON. `JSON.parse` keeps no positions, quotes the text in its errors, and hides
 * repeated keys and the difference between `420` and `420.0`, which Ignition refuses.
 */
export function parseJson(text: string, budget: Budget): Tree {
  return new JsonParser(text, budget).document();
}

class JsonParser {
  readonly #text: string;
  readonly #budget: Budget;
  #at = 0;

  constructor(text: string, budget: Budget) {
    this.#text = text;
    this.#budget = budget;
  }

  document(): Tree {
    const tree = this.#value(1);
    if (this.#peek() !== undefined) throw this.#expected('nothing after the closing bracket');
    return tree;
  }

  #value(depth: number): Tree {
    const first = this.#peek();
    const offset = this.#at;
    if (--this.#budget.values < 0) throw tooManyValues(offset);
    if (first === '"') return { kind: 'string', offset, text: this.#string() };
    if (first === '{' || first === '[') {
      if (depth > MAX_DEPTH) throw tooDeep(offset);
      return first === '{'
        ? { kind: 'object', offset, members: this.#sequence('}', () => this.#member(depth + 1)) }
        : { kind: 'list', offset, items: this.#sequence(']', () => this.#value(depth + 1)) };
    }

    LITERAL.lastIndex = offset;
    const text = LITERAL.exec(this.#text)?.[0];
    if (text === undefined) throw this.#expected('a value');
    this.#at += text.length;
    if (text === '0' && /[\do]/.test(this.#text.charAt(this.#at))) {
      throw invalid('it has no octal numbers; a mode is decimal, such as 420 for 0644', offset);
    }
    if (text === 'null') return { kind: 'null', offset, text };
    return { kind: first === 't' || first === 'f' ? 'boolean' : 'number', offset, text };
  }

  #sequence<T>(closer: string, read: () => T): T[] {
    const parts: T[] = [];
    this.#at++;
    if (this.#take(closer)) return parts;
    for (;;) {
      parts.push(read());
      if (this.#take(closer)) return parts;
      const comma = this.#at;
      if (!this.#take(',')) throw this.#expected(`a comma or ${closer}`);
      if (this.#peek() === closer) throw invalid('remove this trailing comma', comma);
    }
  }

  #member(depth: number): Member {
    if (this.#peek() !== '"') throw this.#expected('a key in double quotes');
    const offset = this.#at;
    const key = this.#string();
    if (!this.#take(':')) throw this.#expected('a colon');
    return { key, offset, value: this.#value(depth) };
  }

  #string(): string {
    const start = this.#at++;
    for (let escaped = false; ; escaped = true) {
      STRING_STOP.lastIndex = this.#at;
      this.#at = STRING_STOP.test(this.#text) ? STRING_STOP.lastIndex - 1 : this.#text.length;
      const stop = this.#text[this.#at];
      if (stop === '"') {
        const quoted = this.#text.slice(start, ++this.#at);
        return escaped ? (JSON.parse(quoted) as string) : quoted.slice(1, -1);
      }
      if (stop !== '\\') throw this.#expected('a closing quote, or an escape such as \\n or \\t');
      ESCAPE.lastIndex = this.#at;
      if (!ESCAPE.test(this.#text)) throw invalid('a backslash must be doubled here', this.#at);
      this.#at = ESCAPE.lastIndex;
    }
  }

  /** Skips white space, and returns the next character without consuming it. */
  #peek(): string | undefined {
    for (; ; this.#at++) {
      const next = this.#text[this.#at];
      if (next !== ' ' && next !== '\n' && next !== '\t' && next !== '\r') return next;
    }
  }

  #take(character: string): boolean {
    if (this.#peek() !== character) return false;
    this.#at++;
    return true;
  }

  #expected(what: string): ParseError {
    const found = this.#text[this.#at];
    if (found === undefined) return invalid('it ends early, as if cut off', this.#at);
    if (found === '/' || found === '#') return invalid('it allows no comments', this.#at);
    if (/['‘’“”]/.test(found)) return invalid('it needs straight double quotes', this.#at);
    if (/[^\S \t\r\n]|\u200b/.test(found)) return invalid(INVISIBLE, this.#at);
    return invalid(`expected ${what}`, this.#at);
  }
}

function invalid(reason: string, offset: number): ParseError {
  return new ParseError('invalid-json', `not valid JSON: ${reason}`, offset);
}
