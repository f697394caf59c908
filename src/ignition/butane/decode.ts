import { decode, locationOfKey } from '../decode.ts';
import { type Fields, fieldsOf, type ObjectShape, type Shape, string } from '../shape.ts';
import { nearest } from '../suggest.ts';
import { LOCATION, SourceLocation } from '../syntax/source-location.ts';
import type { Member } from '../syntax/tree.ts';
import type { Context } from './context.ts';
import { BOOT_DEVICE, type Butane, butaneKey, LABELS, SCHEMAS } from './schema.ts';
import { BUTANE_SPECS, type ButaneSpec, reaches } from './specs.ts';

/**
 * Decodes a document as Butane would. Unlike in Ignition, keys match only in their exact case, and
 * a list's empty items are left out.
 */
export function decodeButane(document: SourceLocation, context: Context): Butane {
  const config = decodeValue(SCHEMAS[context.spec.variant], document, context) as Partial<Butane>;
  return { ...config, ignition: { ...config.ignition, version: context.spec.ignition } };
}

function decodeValue(shape: Shape, at: SourceLocation, context: Context): unknown {
  const { tree } = at;
  if (shape.kind === 'list' && tree?.kind === 'list') {
    return tree.items.flatMap(
      (item, index) => decodeValue(shape.item, new SourceLocation(at, item, index), context) ?? [],
    );
  }
  if (shape.kind !== 'object' || tree?.kind !== 'object') {
    return decode(shape, at, context.spec.ignition, context);
  }

  const fields: Fields = { [LOCATION]: at };
  for (const member of tree.members) {
    const found: [string, Shape] | undefined =
      shape === LABELS ? [member.key, string] : findField(shape, member, at, context);
    if (!found) continue;
    const [name, field] = found;
    const step = shape === LABELS && at.isSecret ? '?' : member.key;
    fields[name] = decodeValue(field, new SourceLocation(at, member.value, step), context);
  }
  return fields;
}

/** Returns the name and shape of a member's field, or warns that the member is ignored. */
function findField(
  shape: ObjectShape,
  member: Member,
  parent: SourceLocation,
  { spec, warn }: Context,
): [string, Shape] | undefined {
  const found = fieldsByKey(shape).get(member.key);
  if (found && isAvailable(found[1], spec)) return found;

  const at = locationOfKey(parent, member);
  if (found) {
    const first = BUTANE_SPECS.get(spec.variant)?.find((later) => isAvailable(found[1], later));
    const reason = first ? `it needs version ${first.version} or later` : 'this variant lacks it';
    warn(at, 'key-too-new', `ignored: ${reason}`);
  } else {
    const suggestion = nearest(member.key, Object.keys(shape.fields));
    const advice = suggestion ? `; did you mean ${butaneKey(suggestion)}?` : '';
    warn(at, 'unknown-key', `unknown key, ignored${advice}`);
  }
  return undefined;
}

function isAvailable(field: Shape, spec: ButaneSpec): boolean {
  return field === BOOT_DEVICE ? spec.hasBootDevice : reaches(spec, field.since ?? '3.0.0');
}

const keyMaps = new WeakMap<ObjectShape, Map<string, [string, Shape]>>();

function fieldsByKey(shape: ObjectShape): Map<string, [string, Shape]> {
  let fields = keyMaps.get(shape);
  if (!fields) {
    fields = new Map(fieldsOf(shape).map((field) => [butaneKey(field[0]), field]));
    keyMaps.set(shape, fields);
  }
  return fields;
}
