import { childOf, type Position, type Tree } from './tree.ts';

type Step = string | number;
type Parent = SourceLocation | SourceText;

/** The text of a config. It turns offsets into lines and columns. */
export class SourceText {
  readonly #text: string;
  readonly #origin: string | SourceLocation | undefined;
  #lineStarts: number[] | undefined;

  /** `origin` is the file name or, for a config inside a `data:` URL, that URL's location. */
  constructor(text: string, origin?: string | SourceLocation) {
    this.#text = text;
    this.#origin = origin;
  }

  locate(offset: number | undefined, path: string): Position {
    if (this.#origin instanceof SourceLocation) {
      const outer = this.#origin.locate();
      return { ...outer, path: [outer.path, path].filter(Boolean).join(' > ') };
    }
    return {
      ...(this.#origin !== undefined && { file: this.#origin }),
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

/** Where a value is in a text. It is cheap to create: lines and paths are computed on demand. */
export class SourceLocation {
  readonly #parent: Parent;
  readonly #step: Step | undefined;
  #tree: Tree | undefined;

  constructor(parent: Parent, tree?: Tree, step?: Step) {
    this.#parent = parent;
    this.#tree = tree;
    this.#step = step;
  }

  /** Locates a single character rather than a value. */
  static atOffset(parent: Parent, offset: number, step?: Step): SourceLocation {
    return new SourceLocation(parent, { kind: 'null', offset, text: '' }, step);
  }

  static ofFile(name: string): SourceLocation {
    return new SourceLocation(new SourceText('', name));
  }

  /** The value that is written here, if there is one. */
  get tree(): Tree | undefined {
    if (this.#parent instanceof SourceText || this.#step === undefined) return this.#tree;
    // Without this cache, each item of a list would search the list's sibling keys again.
    return (this.#tree ??= childOf(this.#parent.tree, this.#step));
  }

  /** Locates a descendant. If that is absent from the text, it gets its parent's line. */
  at(...steps: Step[]): SourceLocation {
    return steps.reduce<SourceLocation>(
      (at, step) => new SourceLocation(at, undefined, step),
      this,
    );
  }

  /** `innerPath` leads on to a descendant that is absent from the text. */
  locate(innerPath = ''): Position {
    return this.#locate(undefined, innerPath);
  }

  #locate(innerOffset: number | undefined, innerPath: string): Position {
    const origin = this.tree?.origin;
    if (origin) return origin().locate(innerPath);
    const offset = innerOffset ?? this.tree?.offset;
    if (this.#parent instanceof SourceText) {
      return this.#parent.locate(offset, innerPath.replace(/^\./, ''));
    }
    const step = typeof this.#step === 'number' ? `[${this.#step}]` : `.${this.#step ?? '?'}`;
    return this.#parent.#locate(offset, step + innerPath);
  }
}

/** The key of a decoded object's location. Spreading copies it, and JSON leaves it out. */
export const LOCATION = Symbol('location');

export interface Located {
  [LOCATION]?: SourceLocation;
}

const UNKNOWN_LOCATION = new SourceLocation(new SourceText(''));

/** Where a decoded object, or one of its fields, was written. */
export function locationOf(value: Located, ...steps: Step[]): SourceLocation {
  return (value[LOCATION] ?? UNKNOWN_LOCATION).at(...steps);
}

function lineStarts(text: string): number[] {
  const starts = [0];
  for (let at = text.indexOf('\n'); at >= 0; at = text.indexOf('\n', at + 1)) starts.push(at + 1);
  return starts;
}
