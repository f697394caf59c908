import type { Report } from './diagnostics.ts';
import {
  type Fields,
  fieldsOf,
  type ListShape,
  type ObjectShape,
  type Shape,
  type Value,
} from './shape.ts';
import { compareSpecs, type Spec } from './spec.ts';
import { nearest } from './suggest.ts';
import { LOCATION, SourceLocation } from './syntax/source-location.ts';
import { foldKey, isBlank, type Member, type ObjectTree, type Tree } from './syntax/tree.ts';

const EXPECTED: Record<Shape['kind'], string> = {
  string: 'a string',
  boolean: 'true or false, without quotes',
  integer: 'a whole number, without quotes or a point',
  mode: 'a whole number without quotes or a point, such as 420 (or 0644 in YAML)',
  object: 'an object',
  list: 'a list',
};
const BUTANE_KEYS = ['inline', 'local', 'trees', 'contents_local', 'with_mount_unit'];

/**
 * Decodes a value as Ignition would: `null` means absent, keys match in any case, and fields newer
 * than `spec` are ignored. A value that does not fit the shape is reported and left out.
 */
export function decode<S extends Shape>(
  shape: S,
  location: SourceLocation,
  spec: Spec,
  report: Report,
): Value<S> | undefined {
  return new Decoder(spec, report).value(shape, location) as Value<S> | undefined;
}

/**
 * Locates a key, but names it only if it looks like a name and has a value. A quoting mistake can
 * turn a secret into a key, as in `{source: data:a/b,secret}`.
 */
export function locationOfKey(
  parent: SourceLocation,
  { key, offset, value }: Member,
): SourceLocation {
  const hasValue = value.kind !== 'null' || value.text !== '';
  const isName = hasValue && /^[$A-Za-z_][A-Za-z_ -]{0,30}\d?$/.test(key);
  return SourceLocation.atOffset(parent, offset, isName ? key : '?');
}

export function unknownKeyMessage(key: string, names: string[]): string {
  if (BUTANE_KEYS.includes(key)) return 'unknown key, ignored; only Butane has it';
  const suggestion = nearest(key, names);
  return suggestion ? `unknown key, ignored; did you mean ${suggestion}?` : 'unknown key, ignored';
}

class Decoder {
  readonly #spec: Spec;
  readonly #report: Report;

  constructor(spec: Spec, report: Report) {
    this.#spec = spec;
    this.#report = report;
  }

  /** `earlier` is the value of a previous occurrence of the key. Repeated objects are merged. */
  value(shape: Shape, location: SourceLocation, earlier?: unknown): unknown {
    const { tree } = location;
    if (!tree || tree.kind === 'null') return shape.kind === 'object' ? earlier : undefined;
    const value = this.#convert(shape, tree, location, earlier);
    if (value === undefined) {
      this.#report.error(location, 'wrong-type', `must be ${EXPECTED[shape.kind]}`);
    } else if (shape.kind === 'mode' && 'text' in tree && looksOctal(tree.text)) {
      const advice = 'write 0644 in YAML, or 420 in JSON, to mean rw-r--r--';
      this.#report.warn(
        location,
        'mode-not-octal',
        `looks octal but is read as decimal; ${advice}`,
      );
    }
    return value;
  }

  #convert(shape: Shape, tree: Tree, location: SourceLocation, earlier: unknown): unknown {
    switch (shape.kind) {
      case 'object':
        return tree.kind === 'object' ? this.#object(shape, tree, location, earlier) : undefined;
      case 'list':
        return tree.kind === 'list' ? this.#list(shape, tree.items, location) : undefined;
      case 'string':
        return tree.kind === 'string' || tree.kind === 'plain' ? tree.text : undefined;
      case 'boolean':
        return tree.kind === 'boolean' || tree.kind === 'plain'
          ? parseBoolean(tree.text)
          : undefined;
      default:
        return tree.kind === 'number' || tree.kind === 'plain'
          ? parseInteger(tree.text)
          : undefined;
    }
  }

  #list({ item }: ListShape, items: Tree[], location: SourceLocation): unknown[] {
    return items.flatMap((tree, index) => {
      const itemLocation = new SourceLocation(location, tree, index);
      if (tree.kind === 'null') return item.kind === 'object' ? { [LOCATION]: itemLocation } : '';
      return this.value(item, itemLocation) ?? [];
    });
  }

  #object(
    shape: ObjectShape,
    tree: ObjectTree,
    location: SourceLocation,
    earlier: unknown,
  ): Fields {
    const fields = (earlier ?? {}) as Fields;
    fields[LOCATION] = location;
    for (const member of tree.members) {
      const [name, field] = this.#fieldFor(shape, member, location) ?? [];
      if (!name || !field) continue;
      if (name in fields) {
        const message = 'this key is repeated, and overrides what it was given before';
        this.#report.warn(locationOfKey(location, member), 'repeated-key', message);
      }
      fields[name] = this.value(
        field,
        new SourceLocation(location, member.value, name),
        fields[name],
      );
    }
    return fields;
  }

  #fieldFor(
    shape: ObjectShape,
    member: Member,
    parent: SourceLocation,
  ): [string, Shape] | undefined {
    const warn = (code: string, message: string) =>
      this.#report.warn(locationOfKey(parent, member), code, message);
    const found =
      fieldsOf(shape).find(([name]) => name === member.key) ??
      fieldsOf(shape).find(([name]) => matchesLoosely(name, member.key));
    if (!found) {
      warn('unknown-key', unknownKeyMessage(member.key, Object.keys(shape.fields)));
      return undefined;
    }

    const [name, { since }] = found;
    if (since && compareSpecs(since, this.#spec) > 0) {
      if (!isBlank(member.value)) warn('key-too-new', `ignored: it needs spec ${since} or later`);
      return undefined;
    }
    if (name !== member.key) warn('key-case', `read as ${name}`);
    return found;
  }
}

function matchesLoosely(name: string, key: string): boolean {
  return name.length === key.length && foldKey(name) === foldKey(key);
}

/** Also accepts the booleans of YAML 1.1, such as `yes`, because Kubernetes does. */
function parseBoolean(text: string): boolean | undefined {
  if (/^(true|yes|on|y)$/i.test(text)) return true;
  return /^(false|no|off|n)$/i.test(text) ? false : undefined;
}

/** A leading zero means octal, as in YAML 1.1 and `chmod`. */
function parseInteger(text: string): number | undefined {
  const [, sign, digits] = /^([+-]?)(0o?[0-7]+|0x[\da-f]+|0|[1-9][\d_]*)$/i.exec(text) ?? [];
  const size = Number(digits?.replaceAll('_', '').replace(/^0(?=\d)/, '0o'));
  if (!Number.isSafeInteger(size)) return undefined;
  return sign === '-' ? 0 - size : size;
}

/** True for `644`, which is a usual mode only in octal. False for `420`, a usual decimal one. */
function looksOctal(text: string): boolean {
  return /^[1-7][0-7]{2,3}$/.test(text) && isUsualMode(parseInt(text, 8)) && !isUsualMode(+text);
}

/** In a usual mode the owner can read, nobody has more rights, and every writer can read. */
function isUsualMode(mode: number): boolean {
  const owner = (mode >> 6) & 7;
  const isUsual = (bits: number) => (bits & ~owner) === 0 && (bits & 6) !== 2;
  return owner >= 4 && isUsual((mode >> 3) & 7) && isUsual(mode & 7);
}
