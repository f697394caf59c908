import type { Spec } from './spec.ts';
import type { Located } from './syntax/source-location.ts';

/** Describes a part of a config, for decoding, merging and lowering alike. */
export type Shape = (ScalarShape | ObjectShape | ListShape) & Availability;

interface Availability {
  /** The first spec that has this field. */
  since?: Spec;
  /** The value that means the same as leaving the field out. */
  neutral?: string | boolean;
}

export interface ScalarShape {
  /** A `mode` is an integer that people think of in octal. */
  kind: 'string' | 'boolean' | 'integer' | 'mode';
}

export interface ObjectShape {
  kind: 'object';
  /** The fields, in the order in which a payload lists them. */
  fields: Record<string, Shape>;
}

export interface ListShape<I = Shape> {
  kind: 'list';
  item: I;
  /** Identifies an entry. A list without keys allows repeats, and merges by concatenation. */
  key?: (item: never) => string;
  /** A key may occur only once among the sibling lists that have the same key space. */
  keySpace?: string;
}

/** The type of a decoded value. Every field is optional, as it is to Ignition's own decoder. */
export type Value<S> = S extends { kind: 'object'; fields: infer F }
  ? { [K in keyof F]?: Value<F[K]> } & Located
  : S extends { kind: 'list'; item: infer I }
    ? Value<I>[]
    : S extends { kind: 'string' }
      ? string
      : S extends { kind: 'boolean' }
        ? boolean
        : number;

/** A decoded object as seen by generic code, which walks it by its shape. */
export type Fields = Record<string, unknown> & Located;

export const string = { kind: 'string' } as const;
export const boolean = { kind: 'boolean' } as const;
export const integer = { kind: 'integer' } as const;
export const mode = { kind: 'mode' } as const;

export function object<F extends Record<string, Shape>>(fields: F): { kind: 'object'; fields: F } {
  return { kind: 'object', fields };
}

export function list<I extends Shape>(
  item: I,
  key?: (item: Value<I>) => string,
  keySpace?: string,
): ListShape<I> {
  return { kind: 'list', item, key, keySpace };
}

/** Strings that may not repeat, and merge as a union. */
export function stringSet(keySpace?: string): ListShape<typeof string> {
  return list(string, (item) => item, keySpace);
}

export function since<S extends Shape>(spec: Spec, shape: S, neutral?: string | boolean): S {
  return { ...shape, since: spec, neutral };
}

/** Visits each object before its children, so children that `visit` removes are skipped. */
export function eachObject(
  shape: Shape,
  value: unknown,
  visit: (shape: ObjectShape, value: Fields) => void,
): void {
  if (value === undefined) return;
  if (shape.kind === 'list') {
    for (const item of value as unknown[]) eachObject(shape.item, item, visit);
  } else if (shape.kind === 'object') {
    const fields = value as Fields;
    visit(shape, fields);
    for (const [name, field] of fieldsOf(shape)) eachObject(field, fields[name], visit);
  }
}

const entries = new WeakMap<ObjectShape, [string, Shape][]>();

export function fieldsOf(shape: ObjectShape): [string, Shape][] {
  let fields = entries.get(shape);
  if (!fields) entries.set(shape, (fields = Object.entries(shape.fields)));
  return fields;
}
