import { compareText } from '../base/compare.ts';
import { entriesOf, type List, LISTS } from '../ignition/overlay/lists.ts';
import { CONFIG, type Config } from '../ignition/schema.ts';
import type { Fields, ListShape, ObjectShape, Shape } from '../ignition/shape.ts';
import { actionOf, type Describer } from './describer.ts';
import { byKey, compareFields, keysOfBoth } from './fields.ts';
import { CHANGE_KINDS, type Change, type ChangeKind, type FieldChange } from './schema.ts';
import { isPrivateDirectory, isPrivateFile } from './secrets.ts';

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

export function privateDirectoriesOf(...configs: Config[]): string[] {
  const directories = configs.flatMap(({ storage }) => storage?.directories ?? []);
  return directories.filter(isPrivateDirectory).map(({ path = '' }) => path);
}

/** Compares two valid configs. If they are excerpts, `privateDirectories` are those of the whole. */
export function compareConfigs(
  from: Config,
  to: Config,
  describer: Describer,
  privateDirectories: string[] = [],
): Change[] {
  const directories = new Set([...privateDirectories, ...privateDirectoriesOf(from, to)]);
  const changes = [
    ...LISTS.flatMap((list) => compareEntries(list, from, to, describer, directories)),
    ...compareSections(from, to, describer),
  ];
  const rank = ({ kind }: Change) => CHANGE_KINDS.indexOf(kind);
  return changes.sort((a, b) => rank(a) - rank(b) || compareText(a.name, b.name));
}

function compareEntries(
  list: List,
  from: Config,
  to: Config,
  describer: Describer,
  privateDirectories: Set<string>,
): Change[] {
  const section = SECTIONS.get(list.section) as ObjectShape;
  const { item } = section.fields[list.name] as ListShape;
  const before = byKey(entriesOf(from, list), list.key);
  const after = byKey(entriesOf(to, list), list.key);
  const kind = kindOf(list);
  return keysOfBoth(before, after).flatMap((name): Change[] => {
    const entries = [before.get(name), after.get(name)];
    const isPrivate =
      kind === 'file' && entries.some((entry) => entry && isPrivateFile(entry, privateDirectories));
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
