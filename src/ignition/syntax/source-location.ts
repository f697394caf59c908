import type { Finding } from '../finding.ts';
import { childOf, type Tree } from './tree.ts';

type Step = string | number;
type Location = Pick<Finding, 'file' | 'line' | 'column' | 'path'>;

/** A text that places point into. */
export class SourceText {
  readonly #text: string;
  readonly #home: string | SourceLocation | undefined;
  #lineStarts: number[] | undefined;

  /** `home` is its file's name or, for a config inside a `data:` URL, the place of that URL. */
  constructor(text: string, home?: string | SourceLocation) {
    this.#text = text;
    this.#home = home;
  }

  locate(offset: number | undefined, path: string): Location {
    if (this.#home instanceof SourceLocation) {
      const outer = this.#home.locate();
      return { ...outer, path: [outer.path, path].filter(Boolean).join(' > ') };
    }
    return {
      ...(this.#home !== undefined && { file: this.#home }),
      ...(offset !== undefined && this.#position(offset)),
      ...(path && { path }),
    };
  }

  #position(offset: number): { line: number; column: number } {
    const starts = (this.#lineStarts ??= lineStarts(this.#text));
    let [low, high] = [0, starts.length];
    while (high - low > 1) {
      const middle = (low + high) >> 1;
      if ((starts[middle] ?? 0) <= offset) low = middle;
      else high = middle;
    }
    return { line: low + 1, column: offset - (starts[low] ?? 0) + 1 };
  }
}

/** A value's place in a text. It is cheap to make: lines and paths are worked out on demand. */
export class SourceLocation {
  readonly #parent: SourceLocation | SourceText;
  readonly #step: Step | undefined;
  #tree: Tree | undefined;

  constructor(parent: SourceLocation | SourceText, tree?: Tree, step?: Step) {
    this.#parent = parent;
    this.#tree = tree;
    this.#step = step;
  }

  /** A character, rather than a value. */
  static atOffset(
    parent: SourceLocation | SourceText,
    offset: number,
    step?: Step,
  ): SourceLocation {
    return new SourceLocation(parent, { kind: 'null', offset, text: '' }, step);
  }

  /** A whole file. */
  static ofFile(name: string): SourceLocation {
    return new SourceLocation(new SourceText('', name));
  }

  /** The value that is written here, if there is one. */
  get tree(): Tree | undefined {
    if (this.#tree || this.#parent instanceof SourceText || this.#step === undefined)
      return this.#tree;
    // Kept, or each item of a list would search all the keys beside the list again.
    return (this.#tree = childOf(this.#parent.tree, this.#step));
  }

  /** A place below this one. If nothing is written there, it has the line of what encloses it. */
  at(...steps: Step[]): SourceLocation {
    return steps.reduce<SourceLocation>(
      (parent, step) => new SourceLocation(parent, undefined, step),
      this,
    );
  }

  locate(): Location {
    return this.#locate(undefined, '');
  }

  #locate(innerOffset: number | undefined, innerPath: string): Location {
    const offset = innerOffset ?? this.tree?.offset;
    if (this.#parent instanceof SourceText) {
      return this.#parent.locate(offset, innerPath.replace(/^\./, ''));
    }
    const step = typeof this.#step === 'number' ? `[${this.#step}]` : `.${this.#step ?? '?'}`;
    return this.#parent.#locate(offset, step + innerPath);
  }
}

/** The key under which a decoded object keeps its place. Spreading copies it; JSON leaves it out. */
export const PLACE = Symbol('place');

export interface Placed {
  [PLACE]?: SourceLocation;
}

const NOWHERE = new SourceLocation(new SourceText(''));

/** Where a decoded object, or one of its fields, was written. */
export function placeOf(value: Placed, ...steps: Step[]): SourceLocation {
  return (value[PLACE] ?? NOWHERE).at(...steps);
}

function lineStarts(text: string): number[] {
  const starts = [0];
  for (let at = text.indexOf('\n'); at >= 0; at = text.indexOf('\n', at + 1)) starts.push(at + 1);
  return starts;
}
