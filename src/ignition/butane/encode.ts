import { type Fields, fieldsOf, type Shape } from '../shape.ts';
import { LOCATION, type SourceLocation } from '../syntax/source-location.ts';
import { type Member, textOf, type Tree } from '../syntax/tree.ts';
import { butaneKey } from './schema.ts';

type Origin = () => SourceLocation;

/** The Butane keys that can give an Ignition field its value, besides the field's own. */
const SUGAR_KEYS: Partial<Record<string, string[]>> = {
  source: ['inline', 'local'],
  contents: ['contents_local'],
  sshAuthorizedKeys: ['ssh_authorized_keys_local'],
};

/**
 * Turns a decoded value into a tree that has only the fields of `shape`. Each node has its origin
 * in the Butane source, and what sugar generated has the sugar's.
 */
export function encode(shape: Shape, value: unknown, origin: Origin): Tree {
  if (shape.kind === 'object') {
    const fields = value as Fields;
    const written = fields[LOCATION];
    const own = written ? () => written : origin;
    const members: Member[] = [];
    for (const [key, field] of fieldsOf(shape)) {
      if (fields[key] === undefined) continue;
      const tree = encode(field, fields[key], () => originOfField(own(), key));
      members.push({ key, offset: 0, value: tree });
    }
    return { kind: 'object', offset: 0, members, origin: own };
  }
  if (shape.kind === 'list') {
    const items = (value as unknown[]).map((item, index) =>
      encode(shape.item, item, () => originOfItem(origin(), index, item)),
    );
    return { kind: 'list', offset: 0, items, origin };
  }
  const kind = shape.kind === 'string' || shape.kind === 'boolean' ? shape.kind : 'number';
  return { kind, offset: 0, text: String(value), origin };
}

function originOfField(owner: SourceLocation, field: string): SourceLocation {
  const keys = [butaneKey(field), ...(SUGAR_KEYS[field] ?? [])];
  return keys.map((key) => owner.at(key)).find(({ tree }) => tree) ?? owner;
}

/** Sugar adds to lists, so the item that is written at an index may be another one. */
function originOfItem(list: SourceLocation, index: number, item: unknown): SourceLocation {
  const written = list.at(index);
  return textOf(written.tree) === item ? written : list;
}
