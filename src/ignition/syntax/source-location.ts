import { childOf, type Position, type Tree } from './tree.ts';

type Step = string | number;
type Parent = SourceLocation | SourceText;

interface Line {
  line: number;
  start: number;
}

const CONCEALED = '(in a Secret)';
const FIRST_LINE: Line = { line: 1, start: 0 };
/** A table of every line would take many times the size of a text of blank lines. */
const CHECKPOINT_STEP = 1024;

/** The text of a config. It turns offsets into lines and columns. */
export class SourceText {
  readonly isSecret: boolean;
  readonly #text: string;
  readonly #origin: string | SourceLocation | undefined;
  /** The line at each multiple of `CHECKPOINT_STEP`, as far as positions have been asked for. */
  readonly #checkpoints: Line[] = [FIRST_LINE];

  /** `origin` is the file name or, for a config inside a `data:` URL, that URL's location. */
  constructor(text: string, origin?: string | SourceLocation, isSecret = false) {
    this.isSecret = origin instanceof SourceLocation ? origin.isSecret : isSecret;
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
    const checkpoints = this.#checkpoints;
    const index = Math.floor(offset / CHECKPOINT_STEP);
    while (checkpoints.length <= index) {
      checkpoints.push(this.#lineAt(checkpoints.length - 1, checkpoints.length * CHECKPOINT_STEP));
    }
    const { line, start } = this.#lineAt(index, offset);
    return { line, column: offset - start + 1 };
  }

  /** Counts lines from a checkpoint up to `offset`. */
  #lineAt(checkpoint: number, offset: number): Line {
    let { line, start } = this.#checkpoints[checkpoint] ?? FIRST_LINE;
    for (let at = checkpoint * CHECKPOINT_STEP; at < offset; at++) {
      if (this.#text[at] !== '\n') continue;
      line++;
      start = at + 1;
    }
    return { line, start };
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

  /** Whether the text is from a Secret, of which a finding must not repeat even a name. */
  get isSecret(): boolean {
    return this.#parent.isSecret;
  }

  /** Gives a name that is written here as a finding may show it. */
  quote(name: string): string {
    return this.isSecret ? CONCEALED : name;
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
