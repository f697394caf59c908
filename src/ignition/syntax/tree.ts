import type { Finding } from '../finding.ts';
import { MAX_DEPTH, MAX_VALUES } from '../limits.ts';

/** A JSON or YAML value that knows where in its text it starts. */
export type Tree = (ObjectTree | ListTree | ScalarTree) & Translated;

interface Translated {
  /** A value that was translated from another document is located there, and not by `offset`. */
  origin?: () => { locate(innerPath: string): Position };
}

export type Position = Pick<Finding, 'file' | 'line' | 'column' | 'path'>;

export interface ObjectTree {
  kind: 'object';
  offset: number;
  /** The members, in the order written. JSON may repeat a key. */
  members: Member[];
}

export interface Member {
  key: string;
  offset: number;
  value: Tree;
}

export interface ListTree {
  kind: 'list';
  offset: number;
  items: Tree[];
}

export interface ScalarTree {
  /** `plain` is an unquoted YAML scalar, which takes the type of its field. */
  kind: 'string' | 'number' | 'boolean' | 'null' | 'plain';
  offset: number;
  text: string;
}

/** A text cannot be parsed. The message never quotes the text. */
export class ParseError extends Error {
  readonly code: string;
  readonly offset: number;

  constructor(code: string, message: string, offset: number) {
    super(message);
    this.code = code;
    this.offset = offset;
  }
}

export const INVISIBLE = 'this is an invisible character, such as a no-break space';

export function tooDeep(offset: number): ParseError {
  return new ParseError('too-deep', `is nested more than ${MAX_DEPTH} levels deep`, offset);
}

export function tooManyValues(offset: number): ParseError {
  return new ParseError('too-large', `the configs hold more than ${MAX_VALUES} values`, offset);
}

/** Normalizes a key as Ignition does, which matches keys by Unicode case folding. */
export function foldKey(key: string): string {
  return key.toLowerCase().replaceAll('\u017f', 's');
}

/** The value under a key or at an index, with `null` taken as absent. */
export function childOf(tree: Tree | undefined, step: string | number): Tree | undefined {
  if (typeof step === 'number') return tree?.kind === 'list' ? tree.items[step] : undefined;
  if (tree?.kind !== 'object') return undefined;
  const wanted = foldKey(step);
  return tree.members.findLast(({ key, value }) => value.kind !== 'null' && foldKey(key) === wanted)
    ?.value;
}

export function textOf(tree: Tree | undefined): string | undefined {
  return tree?.kind === 'string' || tree?.kind === 'plain' ? tree.text : undefined;
}

/** Whether a value holds nothing but nulls, empty strings and empty collections. */
export function isBlank(tree: Tree | undefined): boolean {
  if (tree?.kind === 'object') return tree.members.every(({ value }) => isBlank(value));
  if (tree?.kind === 'list') return tree.items.length === 0;
  return !tree || tree.kind === 'null' || tree.text === '';
}
