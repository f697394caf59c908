import { compareText } from '../base/compare.ts';
import { entriesOf, type List, LISTS } from '../ignition/overlay/lists.ts';
import { CONFIG, type Config } from '../ignition/schema.ts';
import type { Fields, ListShape, ObjectShape, Shape } from '../ignition/shape.ts';
import { actionOf, type Describer } from './describer.ts';
import { byKey, compareFields, keysOfBoth } from './fields.ts';
import {
  CHANGE_KINDS,
  type Change,
  type ChangeKind,
  type FieldChange,
  type Subject,
} from './schema.ts';
import { isAtOrBelow, privatePathsOf } from './secrets.ts';

const KINDS: Record<string, ChangeKind> = {
  users: 'user',
  groups: 'group',
  disks: 'disk',
  raid: 'raid',
  luks: 'luks',
  filesystems: 'filesystem',
  directories: 'directory',
  files: 'file',
  links: 'link',
  units: 'unit',
};
/** The order of these lists has no effect on a node. That of users, for one, decides their ids. */
const UNORDERED = new Set(['directories', 'files', 'units']);
const SECTIONS = new Map<string, Shape>(Object.entries(CONFIG.fields));

export function kindOf({ name }: List): ChangeKind {
  return KINDS[name] ?? 'section';
}

export function idOf({ kind, name }: Subject): string {
  return `${kind} ${name}`;
}

/** Names the parts that are secret for a reason which the two compared configs do not show. */
export interface Privacy {
  /** The paths of files and directories that only their owner may read. */
  paths: Set<string>;
  /** The ids of the subjects whose every value is secret. */
  subjects: Set<string>;
}

/** Compares two valid configs. */
export function compareConfigs(
  from: Config,
  to: Config,
  describer: Describer,
  privacy?: Privacy,
): Change[] {
  const own = new Set(privatePathsOf([from, to]));
  const isPrivate = (path: string) => own.has(path) || privacy?.paths.has(path) === true;
  const changes = [
    ...LISTS.flatMap((list) => compareEntries(list, from, to, describer, isPrivate)),
    ...compareSections(from, to, describer),
  ].map((change) => (privacy?.subjects.has(idOf(change)) ? describer.conceal(change) : change));
  const rank = ({ kind }: Change) => CHANGE_KINDS.indexOf(kind);
  return changes.sort((a, b) => rank(a) - rank(b) || compareText(a.name, b.name));
}

function compareEntries(
  list: List,
  from: Config,
  to: Config,
  describer: Describer,
  isPrivatePath: (path: string) => boolean,
): Change[] {
  const section = SECTIONS.get(list.section) as ObjectShape;
  const { item } = section.fields[list.name] as ListShape;
  const before = byKey(entriesOf(from, list), list.key);
  const after = byKey(entriesOf(to, list), list.key);
  const kind = kindOf(list);
  return keysOfBoth(before, after).flatMap((name): Change[] => {
    const entries = [before.get(name), after.get(name)];
    const isPrivate = kind === 'file' && isAtOrBelow(name, isPrivatePath);
    const fields = compareFields(item, entries[0], entries[1], { describer, path: '', isPrivate });
    if (fields.length === 0) return [];
    const isKey = ({ path }: FieldChange) => list.key({ [path]: name }) === name;
    const action = actionOf(entries[0], entries[1]);
    return [{ kind, name, action, fields: fields.filter((field) => !isKey(field)) }];
  });
}

/** Compares all that is no entry of a list, and the order of the entries. */
function compareSections(from: Config, to: Config, describer: Describer): Change[] {
  const [before, after] = [sectionsOf(from), sectionsOf(to)];
  return keysOfBoth(before, after).flatMap((name): Change[] => {
    const lists = LISTS.filter((list) => list.section === name && !UNORDERED.has(list.name));
    const keys = (config: Config, list: List) => entriesOf(config, list).map(list.key);
    const place = { describer, path: '' };
    const fields = [
      ...compareFields(SECTIONS.get(name), before.get(name), after.get(name), place),
      ...lists.flatMap((list) => describer.order(list.name, keys(from, list), keys(to, list))),
    ];
    return fields.length > 0 ? [{ kind: 'section', name, action: 'changed', fields }] : [];
  });
}

function sectionsOf(config: Config): Map<string, unknown> {
  const sections = new Map<string, unknown>(Object.entries(config));
  for (const { section, name } of LISTS) {
    sections.set(section, { ...(sections.get(section) as Fields), [name]: undefined });
  }
  return sections;
}
