import type { Report, Scope } from './diagnostics.ts';
import { type Fields, fieldsOf, type ObjectShape, type Shape, type Value } from './shape.ts';
import { compareSpecs, type Spec } from './spec.ts';
import { nearest } from './suggest.ts';
import { LOCATION, locationOf, SourceLocation } from './syntax/source-location.ts';
import { foldKey, isBlank, type Member, textOf, type Tree } from './syntax/tree.ts';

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
  { error, warn }: Report,
): Value<S> | undefined {
  return decodeValue(shape, location, { spec, error, warn }) as Value<S> | undefined;
}

/**
 * Locates a key, but names it only if it looks like a name and has a value. A quoting mistake can
 * turn a secret into a key, as in `{source: data:a/b,secret}`.
 */
export function locationOfKey(parent: SourceLocation, member: Member): SourceLocation {
  const { key, offset, value } = member;
  const hasValue = value.kind !== 'null' || value.text !== '';
  const isName = hasValue && /^[$A-Za-z_][A-Za-z_ -]{0,30}\d?$/.test(key);
  return SourceLocation.atOffset(parent, offset, isName && !parent.isSecret ? key : '?');
}

export function unknownKeyMessage(key: string, names: string[]): string {
  if (BUTANE_KEYS.includes(key)) return 'unknown key, ignored; only Butane has it';
  const suggestion = nearest(key, names);
  return suggestion ? `unknown key, ignored; did you mean ${suggestion}?` : 'unknown key, ignored';
}

/** `earlier` is the value of a previous occurrence of the key. Repeated objects are merged. */
function decodeValue(shape: Shape, at: SourceLocation, scope: Scope, earlier?: unknown): unknown {
  const { tree } = at;
  if (!tree || tree.kind === 'null') return shape.kind === 'object' ? earlier : undefined;

  if (shape.kind === 'object' && tree.kind === 'object') {
    const fields = (earlier ?? {}) as Fields;
    fields[LOCATION] = at;
    for (const member of tree.members) decodeMember(shape, member, fields, scope);
    return fields;
  }
  if (shape.kind === 'list' && tree.kind === 'list') {
    return tree.items.flatMap((item, index) => {
      const location = new SourceLocation(at, item, index);
      if (item.kind === 'null') return shape.item.kind === 'object' ? { [LOCATION]: location } : '';
      return decodeValue(shape.item, location, scope) ?? [];
    });
  }

  const value = decodeScalar(shape, tree);
  if (value === undefined) scope.error(at, 'wrong-type', `must be ${EXPECTED[shape.kind]}`);
  else if (shape.kind === 'mode' && 'text' in tree && looksOctal(tree.text)) {
    const advice = 'write 0644 in YAML, or 420 in JSON, to mean rw-r--r--';
    scope.warn(at, 'mode-not-octal', `looks octal but is read as decimal; ${advice}`);
  }
  return value;
}

/** Stores one member of an object in `fields`, unless Ignition would ignore it. */
function decodeMember(shape: ObjectShape, member: Member, fields: Fields, scope: Scope): void {
  const { key, value } = member;
  const parent = locationOf(fields);
  const warn = (code: string, text: string) =>
    scope.warn(locationOfKey(parent, member), code, text);
  const found =
    fieldsOf(shape).find(([name]) => name === key) ??
    fieldsOf(shape).find(([name]) => name.length === key.length && foldKey(name) === foldKey(key));
  if (!found) {
    warn('unknown-key', unknownKeyMessage(key, Object.keys(shape.fields)));
    return;
  }

  const [name, field] = found;
  if (field.since && compareSpecs(field.since, scope.spec) > 0) {
    if (!isBlank(value)) warn('key-too-new', `ignored: it needs spec ${field.since} or later`);
    return;
  }
  if (name !== key) warn('key-case', `read as ${name}`);
  if (name in fields) {
    warn('repeated-key', 'this key is repeated, and overrides what it was given before');
  }
  fields[name] = decodeValue(field, new SourceLocation(parent, value, name), scope, fields[name]);
}

function decodeScalar({ kind }: Shape, tree: Tree): string | boolean | number | undefined {
  if (kind === 'object' || kind === 'list') return undefined;
  if (kind === 'string') return textOf(tree);
  if (kind === 'boolean') {
    return tree.kind === 'boolean' || tree.kind === 'plain' ? parseBoolean(tree.text) : undefined;
  }
  return tree.kind === 'number' || tree.kind === 'plain' ? parseInteger(tree.text) : undefined;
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
