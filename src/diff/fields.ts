// Compares two values field by field. The walk follows the data and takes only hints from the
// schema, so a field that the schema lacks is reported too.
import { isDeepStrictEqual } from 'node:util';
import { Diagnostics } from '../ignition/diagnostics.ts';
import { readInline } from '../ignition/inline.ts';
import type { Resource } from '../ignition/schema.ts';
import type { Fields, ListShape, ObjectShape, Shape } from '../ignition/shape.ts';
import type { Describer, FieldValue } from './describer.ts';
import type { FieldChange } from './schema.ts';

export interface Place {
  describer: Describer;
  path: string;
  /** Whether the entry is a file that only its owner may read. */
  isPrivate?: boolean;
}

export function compareFields(
  shape: Shape | undefined,
  from: unknown,
  to: unknown,
  place: Place,
): FieldChange[] {
  // To Ignition, null is the same as no value.
  [from, to] = [from ?? undefined, to ?? undefined];
  if (isDeepStrictEqual(from, to)) return [];
  if (shape?.kind === 'object') {
    return compareObjects(shape, (from ?? {}) as Fields, (to ?? {}) as Fields, place);
  }
  if (shape?.kind === 'list') {
    return compareLists(shape, (from ?? []) as unknown[], (to ?? []) as unknown[], place);
  }
  const { describer, path } = place;
  // Nothing is known about an unknown field, so it may be a secret.
  return describer.field(path, scalar(shape, from, path), scalar(shape, to, path), !shape);
}

/** Indexes a list by its keys. An item with an empty or repeated key gets its position as well. */
export function byKey<Item>(items: Item[], key: (item: Item) => string): Map<string, Item> {
  const keyed = new Map<string, Item>();
  for (const [position, item] of items.entries()) {
    const name = key(item);
    keyed.set(name && !keyed.has(name) ? name : `${name}#${position}`, item);
  }
  return keyed;
}

export function keysOfBoth(from: Map<string, unknown>, to: Map<string, unknown>): string[] {
  return [...new Set([...to.keys(), ...from.keys()])];
}

function compareObjects(shape: ObjectShape, from: Fields, to: Fields, place: Place): FieldChange[] {
  if ('source' in shape.fields) return compareResources(shape, from, to, place);
  return compareEachField(shape, from, to, place);
}

function compareEachField(
  { fields }: ObjectShape,
  from: Fields,
  to: Fields,
  place: Place,
): FieldChange[] {
  const [before, after] = [new Map(Object.entries(from)), new Map(Object.entries(to))];
  return keysOfBoth(before, after).flatMap((name) => {
    const shape = Object.hasOwn(fields, name) ? fields[name] : undefined;
    const path = place.path ? `${place.path}.${name}` : name;
    return compareFields(shape, before.get(name), after.get(name), { ...place, path });
  });
}

/** Inline data is compared once it is decoded, so its encoding and compression do not count. */
function compareResources(
  shape: ObjectShape,
  from: Fields,
  to: Fields,
  place: Place,
): FieldChange[] {
  const [before, after] = [splitResource(from), splitResource(to)];
  const { describer, path, isPrivate } = place;
  const contents = describer.field(path, before.contents, after.contents, isPrivate);
  // A hash would let a reader test guesses at masked contents.
  const isSecret = isPrivate || describer.masks(path, before.contents, after.contents);
  return [
    ...contents,
    ...describer.field(`${path}.verification.hash`, before.hash, after.hash, isSecret),
    ...compareEachField(shape, before.rest, after.rest, place),
  ];
}

function splitResource(resource: Fields): { contents: FieldValue; hash?: string; rest: Fields } {
  const { source, compression, verification, ...others } = resource as Resource;
  const { hash, ...unknown } = verification ?? {};
  const data = source ? readInline({ source, compression }, new Diagnostics()) : undefined;
  return {
    contents: data ?? source ?? undefined,
    hash: hash ?? undefined,
    rest: { ...others, verification: unknown, compression: (!data && compression) || undefined },
  };
}

function compareLists(
  { item, key }: ListShape,
  from: unknown[],
  to: unknown[],
  place: Place,
): FieldChange[] {
  const { describer, path } = place;
  if (item.kind !== 'object') {
    if (key) return compareSets(from.map(String), to.map(String), place);
    const whole = (items: unknown[]) => (items.length > 0 ? JSON.stringify(items) : undefined);
    return describer.field(path, whole(from), whole(to));
  }

  // A URL may hold a secret, and a path is shown to every reader, so such items go by position.
  const isNamed = key !== undefined && !('source' in item.fields || 'url' in item.fields);
  const index = (items: unknown[]) =>
    isNamed
      ? byKey(items, (one) => (key as (item: unknown) => string)(withoutNulls(one)))
      : new Map(items.map((one, position) => [String(position), one]));
  const [before, after] = [index(from), index(to)];
  const changes = keysOfBoth(before, after).flatMap((name): FieldChange[] => {
    const itemPlace = { ...place, path: `${path}[${name}]` };
    const fields = compareFields(item, before.get(name), after.get(name), itemPlace);
    if (fields.length > 0 || before.has(name) === after.has(name)) return fields;
    return [{ path: itemPlace.path, action: after.has(name) ? 'added' : 'removed' }];
  });
  return [...changes, ...describer.order(path, [...before.keys()], [...after.keys()])];
}

function compareSets(from: string[], to: string[], { describer, path }: Place): FieldChange[] {
  const missing = (items: string[], others: Set<string>) =>
    items.filter((item) => !others.has(item));
  return [
    ...missing(from, new Set(to)).flatMap((item) => describer.field(path, item, undefined)),
    ...missing(to, new Set(from)).flatMap((item) => describer.field(path, undefined, item)),
    ...describer.order(path, from, to),
  ];
}

function withoutNulls(item: unknown): Fields {
  return Object.fromEntries(Object.entries(item ?? {}).filter(([, value]) => value !== null));
}

function scalar(shape: Shape | undefined, value: unknown, path: string): FieldValue {
  if (value === undefined) return undefined;
  if (shape?.kind === 'mode') return (value as number).toString(8).padStart(4, '0');
  if (typeof value !== 'string') return JSON.stringify(value);
  return /(^|\.)contents$/.test(path) ? Buffer.from(value) : value;
}
