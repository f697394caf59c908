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
import { PLACE, SourceLocation } from './syntax/source-location.ts';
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
 * Reads the value at `place` as Ignition's decoder would, reporting and leaving out what does not
 * fit. `null` means absent, keys match in any case, and fields newer than `spec` are ignored.
 */
export function decode<S extends Shape>(
  shape: S,
  place: SourceLocation,
  spec: Spec,
  report: Report,
): Value<S> | undefined {
  return new Decoder(spec, report).value(shape, place) as Value<S> | undefined;
}

/**
 * A slip in quoting can turn a secret into a key, as in `{source: data:a/b,secret}`. So a key is
 * shown only if it looks like a name and has a value.
 */
export function placeOfKey(parent: SourceLocation, { key, offset, value }: Member): SourceLocation {
  const hasValue = value.kind !== 'null' || value.text !== '';
  const isName = hasValue && /^[$A-Za-z_][A-Za-z_ -]{0,30}\d?$/.test(key);
  return SourceLocation.atOffset(parent, offset, isName ? key : '?');
}

/** What to say of a key that is none of `names`. */
export function unknownKeyMessage(key: string, names: string[]): string {
  if (BUTANE_KEYS.includes(key)) return 'unknown key, ignored; only Butane has it';
  const meant = nearest(key, names);
  return meant ? `unknown key, ignored; did you mean ${meant}?` : 'unknown key, ignored';
}

class Decoder {
  readonly #spec: Spec;
  readonly #report: Report;

  constructor(spec: Spec, report: Report) {
    this.#spec = spec;
    this.#report = report;
  }

  /** `earlier` is what the same key gave before: a repeated object adds to the first. */
  value(shape: Shape, place: SourceLocation, earlier?: unknown): unknown {
    const { tree } = place;
    if (!tree || tree.kind === 'null') return shape.kind === 'object' ? earlier : undefined;
    const value = this.#fitting(shape, tree, place, earlier);
    if (value === undefined) {
      this.#report.error(place, 'wrong-type', `must be ${EXPECTED[shape.kind]}`);
    } else if (shape.kind === 'mode' && 'text' in tree && looksOctal(tree.text)) {
      const advice = 'write 0644 in YAML, or 420 in JSON, to mean rw-r--r--';
      this.#report.warn(place, 'mode-not-octal', `looks octal but is read as decimal; ${advice}`);
    }
    return value;
  }

  #fitting(shape: Shape, tree: Tree, place: SourceLocation, earlier: unknown): unknown {
    switch (shape.kind) {
      case 'object':
        return tree.kind === 'object' ? this.#object(shape, tree, place, earlier) : undefined;
      case 'list':
        return tree.kind === 'list' ? this.#list(shape, tree.items, place) : undefined;
      case 'string':
        return tree.kind === 'string' || tree.kind === 'plain' ? tree.text : undefined;
      case 'boolean':
        return tree.kind === 'boolean' || tree.kind === 'plain' ? truth(tree.text) : undefined;
      default:
        return tree.kind === 'number' || tree.kind === 'plain' ? whole(tree.text) : undefined;
    }
  }

  #list({ item }: ListShape, items: Tree[], place: SourceLocation): unknown[] {
    return items.flatMap((tree, index) => {
      const itemPlace = new SourceLocation(place, tree, index);
      if (tree.kind === 'null') return item.kind === 'object' ? { [PLACE]: itemPlace } : '';
      return this.value(item, itemPlace) ?? [];
    });
  }

  #object(shape: ObjectShape, tree: ObjectTree, place: SourceLocation, earlier: unknown): Fields {
    const fields = (earlier ?? {}) as Fields;
    fields[PLACE] = place;
    for (const member of tree.members) {
      const [name, field] = this.#fieldFor(shape, member, place) ?? [];
      if (!name || !field) continue;
      if (name in fields) {
        const message = 'this key is repeated, and overrides what it was given before';
        this.#report.warn(placeOfKey(place, member), 'repeated-key', message);
      }
      fields[name] = this.value(field, new SourceLocation(place, member.value, name), fields[name]);
    }
    return fields;
  }

  #fieldFor(
    shape: ObjectShape,
    member: Member,
    parent: SourceLocation,
  ): [string, Shape] | undefined {
    const warn = (code: string, message: string) =>
      this.#report.warn(placeOfKey(parent, member), code, message);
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

/** Includes the words of YAML 1.1, which Kubernetes reads. */
function truth(text: string): boolean | undefined {
  if (/^(true|yes|on|y)$/i.test(text)) return true;
  return /^(false|no|off|n)$/i.test(text) ? false : undefined;
}

/** A leading zero means octal, as in YAML 1.1 and `chmod`. */
function whole(text: string): number | undefined {
  const [, sign, digits] = /^([+-]?)(0o?[0-7]+|0x[\da-f]+|0|[1-9][\d_]*)$/i.exec(text) ?? [];
  const size = Number(digits?.replaceAll('_', '').replace(/^0(?=\d)/, '0o'));
  if (!Number.isSafeInteger(size)) return undefined;
  return sign === '-' ? 0 - size : size;
}

/** True of `644`, which makes sense only as octal, and not of `420`, which does as it stands. */
function looksOctal(text: string): boolean {
  return /^[1-7][0-7]{2,3}$/.test(text) && isUsualMode(parseInt(text, 8)) && !isUsualMode(+text);
}

/** The owner can read, nobody can do more than the owner, and whoever can write can read. */
function isUsualMode(mode: number): boolean {
  const owner = (mode >> 6) & 7;
  const isUsual = (bits: number) => (bits & ~owner) === 0 && (bits & 6) !== 2;
  return owner >= 4 && isUsual((mode >> 3) & 7) && isUsual(mode & 7);
}
