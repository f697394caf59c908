import {
  type Alias,
  Composer,
  CST,
  type ErrorCode,
  isAlias,
  isMap,
  isScalar,
  Lexer,
  type ParsedNode,
  Parser,
  type Scalar,
  type YAMLMap,
} from 'yaml';
import type { Budget } from '../diagnostics.ts';
import {
  MAX_ALIASED_VALUES,
  MAX_DEPTH,
  MAX_EXPANDED_BYTES,
  MAX_VALUES,
  mebibytes,
} from '../limits.ts';
import { INVISIBLE, type Member, ParseError, tooDeep, tooManyValues, type Tree } from './tree.ts';

/** These replace the library's messages, which can quote the text and so leak a secret. */
const REASONS: Partial<Record<ErrorCode, string>> = {
  BAD_DQ_ESCAPE: 'a backslash must be doubled inside double quotes',
  BAD_INDENT: 'this is wrongly indented, or a bracket before it is not closed',
  BAD_SCALAR_START: 'a value that starts with this character needs quotes',
  BLOCK_AS_IMPLICIT_KEY: 'this is wrongly indented, or is a value with ": " that needs quotes',
  MISSING_CHAR: 'a quote, colon, comma, dash or space is missing',
  MULTILINE_IMPLICIT_KEY: 'this is wrongly indented, or its key lacks a colon and a space',
  TAB_AS_INDENT: 'indent with spaces, not tabs',
};
const SCALAR_TAG = /^tag:yaml\.org,2002:(str|int|bool|null|float)$/;

/**
 * Parses YAML documents, and resolves aliases and `<<`. Scalars stay text, because only their field
 * can tell whether `0644` or `no` is meant as a string.
 */
export function parseYaml(text: string, budget: Budget): Tree[] {
  // The library keeps an Error for every mistake, and a million stack traces exhaust the heap.
  const { stackTraceLimit } = Error;
  Error.stackTraceLimit = 0;
  try {
    return composeTrees(text, budget);
  } finally {
    Error.stackTraceLimit = stackTraceLimit;
  }
}

function composeTrees(text: string, budget: Budget): Tree[] {
  // The library checks keys and aliases in quadratic time, so `TreeBuilder` does that instead.
  const composer = new Composer({
    schema: 'failsafe',
    resolveKnownTags: false,
    uniqueKeys: false,
    logLevel: 'silent',
  });
  const builder = new TreeBuilder(budget);
  const trees: Tree[] = [];
  for (const { errors, contents } of composer.compose(boundedTokens(text))) {
    const [error] = errors;
    if (error) {
      refuseInvisible(text.slice(error.pos[0], error.pos[1]).split('\n', 1).join(), error.pos[0]);
      const reason = REASONS[error.code] ?? 'check the indentation and the quoting here';
      throw invalid(reason, error.pos[0]);
    }
    trees.push(builder.document(contents));
  }
  return trees;
}

/** Stops a text that is too deep or too long before the library has built all of it. */
function* boundedTokens(text: string): Generator<CST.Token> {
  const parser = new Parser();
  let count = 0;
  let previous = '';
  let newlines = 0;
  for (const lexeme of new Lexer().lex(text)) {
    const isUnquoted = previous === CST.SCALAR;
    const isText = isUnquoted || lexeme.startsWith('"') || lexeme.startsWith("'");
    count += isText ? lexeme.split('\n', MAX_VALUES).length : 1;
    if (count > MAX_VALUES) {
      throw new ParseError('too-large', `holds more than ${MAX_VALUES} YAML tokens`, parser.offset);
    }
    newlines = !isUnquoted && lexeme === '\n' ? newlines + 1 : 0;
    // The parser would keep an object for each blank line, and only the first of a run has meaning.
    if (newlines > 2) parser.offset++;
    else yield* parser.next(isUnquoted ? lexeme : withCheaperQuotes(lexeme));
    // The stack also holds the document and a scalar.
    if (parser.stack.length > MAX_DEPTH + 2) throw tooDeep(parser.offset);
    previous = lexeme;
  }
  yield* parser.end();
}

/** Prefers single quotes: the library needs 40 times a double-quoted string's size to read it. */
function withCheaperQuotes(lexeme: string): string {
  return /^"[^"'\\\n]*"$/.test(lexeme) ? `'${lexeme.slice(1, -1)}'` : lexeme;
}

interface Anchored {
  tree: Tree;
  values: number;
  characters: number;
}

class TreeBuilder {
  readonly #budget: Budget;
  readonly #anchors = new Map<string, Anchored>();
  #characters = 0;
  #aliasedValues = 0;

  constructor(budget: Budget) {
    this.#budget = budget;
  }

  document(contents: ParsedNode | null): Tree {
    this.#anchors.clear();
    return this.#tree(contents, 0, 1);
  }

  #tree(node: ParsedNode | null, fallbackOffset: number, depth: number): Tree {
    if (!node) return { kind: 'null', offset: fallbackOffset, text: '' };
    if (isAlias(node)) return this.#aliased(node);
    const [values, characters] = [this.#budget.values, this.#characters];
    const [offset] = node.range;
    if (--this.#budget.values < 0) throw tooManyValues(offset);

    let tree: Tree;
    if (isScalar(node)) tree = this.#scalar(node);
    else if (depth > MAX_DEPTH) throw tooDeep(offset);
    else if (isMap(node)) tree = { kind: 'object', offset, members: this.#members(node, depth) };
    else {
      const items = node.items.map((item) => this.#tree(item, offset, depth + 1));
      tree = { kind: 'list', offset, items };
    }

    if (node.anchor) {
      this.#anchors.set(node.anchor, {
        tree,
        values: values - this.#budget.values,
        characters: this.#characters - characters,
      });
    }
    return tree;
  }

  #scalar({ source: text, tag, type, range: [offset] }: Scalar.Parsed): Tree {
    if (tag && !SCALAR_TAG.test(tag)) {
      throw invalid('this tag is not supported; a value that starts with ! needs quotes', offset);
    }
    this.#characters += text.length;
    if (tag ? tag.endsWith('str') : type !== 'PLAIN') return { kind: 'string', offset, text };
    return { kind: /^(~|null|Null|NULL|)$/.test(text) ? 'null' : 'plain', offset, text };
  }

  #members(map: YAMLMap.Parsed, depth: number): Member[] {
    const members = new Map<string, Member>();
    const inherited: Tree[] = [];
    for (const pair of map.items) {
      const key = this.#tree(pair.key, map.range[0], depth + 1);
      const value = this.#tree(pair.value, key.offset, depth + 1);
      if (!('text' in key)) {
        throw invalid('a key must be text; a value that starts with {{ needs quotes', key.offset);
      }
      // Indentation pasted from a web page would otherwise move a key to the top level.
      if (key.kind === 'plain') refuseInvisible(key.text, key.offset);
      if (key.kind === 'plain' && key.text === '<<') inherited.push(value);
      else if (members.has(key.text)) {
        throw invalid('this key is repeated; is a - or a --- missing above it?', key.offset);
      } else members.set(key.text, { key: key.text, offset: key.offset, value });
    }

    for (const base of inherited.flatMap((tree) => (tree.kind === 'list' ? tree.items : tree))) {
      if (base.kind !== 'object') throw invalid('<< takes mappings only', base.offset);
      for (const member of base.members) {
        if (!members.has(member.key)) members.set(member.key, member);
      }
    }
    return [...members.values()];
  }

  /** An alias shares its anchor's tree, but costs the budget a copy, which decoding makes. */
  #aliased({ source, range: [offset] }: Alias.Parsed): Tree {
    const anchored = this.#anchors.get(source);
    if (!anchored) {
      throw invalid('this alias has no anchor; a value that starts with * needs quotes', offset);
    }
    this.#characters += anchored.characters;
    this.#aliasedValues += anchored.values;
    this.#budget.values -= anchored.values;
    this.#budget.expandedBytes -= anchored.characters;
    if (this.#aliasedValues > MAX_ALIASED_VALUES || this.#budget.expandedBytes < 0) {
      const limit = `${MAX_ALIASED_VALUES} values or ${mebibytes(MAX_EXPANDED_BYTES)}`;
      throw new ParseError('too-many-aliases', `YAML aliases expand to over ${limit}`, offset);
    }
    return anchored.tree;
  }
}

function refuseInvisible(text: string, offset: number): void {
  const at = text.search(/[^\S \t\n]|\u200b/);
  if (at >= 0) throw invalid(INVISIBLE, offset + at);
}

function invalid(reason: string, offset: number): ParseError {
  return new ParseError('invalid-yaml', `not valid YAML: ${reason}`, offset);
}
