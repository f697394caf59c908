// Reads the fields of a manifest as kubectl and the API server would.
import { overLimit } from '../../base/size.ts';
import type { Finding } from '../../ignition/finding.ts';
import { SourceLocation } from '../../ignition/syntax/source-location.ts';
import type { Tree } from '../../ignition/syntax/tree.ts';
import { MAX_SECRET_BYTES } from '../../stores/kubernetes/secret.ts';
import { errorAt, inObject, type ManifestObject } from './objects.ts';

/** kubectl reads YAML 1.1, in which `yes` and `off` are booleans too. */
const TRUE = /^(y|Y|yes|Yes|YES|true|True|TRUE|on|On|ON)$/;
const FALSE = /^(n|N|no|No|NO|false|False|FALSE|off|Off|OFF)$/;
const NUMBER = /^[-+]?(\d+\.?\d*|\.\d+)$/;
const KEY = /^(?!\.$|\.\.)[\w.-]{1,253}$/;
const BASE64 = /^[A-Za-z\d+/]*={0,2}$/;

export interface KeyValue {
  bytes: Buffer;
  location: SourceLocation;
  isBase64: boolean;
}

/** Gives a value as the API server gets it, which drops each field that is null. */
export function valueOf(tree: Tree | undefined): unknown {
  if (!tree || tree.kind === 'null') return undefined;
  if (tree.kind === 'list') return tree.items.map(valueOf);
  if (tree.kind === 'object') {
    const members = tree.members.filter(({ value }) => value.kind !== 'null');
    return Object.fromEntries(members.map(({ key, value }) => [key, valueOf(value)]));
  }
  const { kind, text } = tree;
  if (kind === 'string') return text;
  if (TRUE.test(text) || FALSE.test(text)) return TRUE.test(text);
  return kind === 'number' || NUMBER.test(text) ? Number(text) : text;
}

/** Reports each field of an object that is not among `known`, such as one that is wrongly indented. */
export function unknownFields(object: ManifestObject, known: string[]): Finding[] {
  const { location } = object;
  const fields = ['apiVersion', 'kind', 'metadata', ...known];
  const members = location.tree?.kind === 'object' ? location.tree.members : [];
  const message = `is not a known field; the fields are ${known.join(', ')}`;
  return members
    .filter(({ key }) => !fields.includes(key))
    .map(({ key, offset }) => SourceLocation.atOffset(location, offset, key))
    .map((at) => inObject(object, errorAt(at, 'unknown-field', message)));
}

/** Reads the keys of a ConfigMap or Secret, and reports what the API server would refuse. */
export function readKeys(object: ManifestObject): {
  keys: Map<string, KeyValue>;
  errors: Finding[];
} {
  const isSecret = object.kind === 'Secret';
  const [encodedField, textField] = isSecret ? ['data', 'stringData'] : ['binaryData', 'data'];
  const keys = new Map<string, KeyValue>();
  const others = isSecret ? ['type', 'immutable'] : ['immutable'];
  const errors = unknownFields(object, [encodedField, textField, ...others]);
  const refuse = (at: SourceLocation, code: string, message: string) =>
    errors.push(inObject(object, errorAt(at, code, message)));

  for (const field of [encodedField, textField]) {
    const section = object.location.at(field);
    const { tree } = section;
    if (tree && tree.kind !== 'object')
      refuse(section, 'wrong-type', 'must hold "key: value" lines');
    for (const { key, value } of tree?.kind === 'object' ? tree.members : []) {
      const location = new SourceLocation(section, value, key);
      const isBase64 = field === encodedField;
      const text = valueOf(value) ?? '';
      if (!KEY.test(key)) {
        refuse(location, 'invalid-key', 'a key may hold only letters, digits, -, _ and dots');
      } else if (typeof text !== 'string') {
        refuse(location, 'wrong-type', 'must be text; quote it, or write | after the colon');
      } else if (isBase64 && !isValidBase64(text)) {
        refuse(location, 'not-base64', `is not base64; plain text goes under ${textField}`);
      } else if (keys.has(key) && !isSecret) {
        refuse(location, 'repeated-key', `is under ${encodedField} too`);
      } else {
        const bytes = Buffer.from(text, isBase64 ? 'base64' : 'utf8');
        keys.set(key, { bytes, location, isBase64 });
      }
    }
  }
  const size = [...keys.values()].reduce((sum, { bytes }) => sum + bytes.length, 0);
  if (size > MAX_SECRET_BYTES) {
    refuse(object.location, 'too-large', `its keys hold ${overLimit(size, MAX_SECRET_BYTES)}`);
  }
  return { keys, errors };
}

function isValidBase64(text: string): boolean {
  const joined = text.replace(/[\r\n]/g, '');
  return joined.length % 4 === 0 && BASE64.test(joined);
}
