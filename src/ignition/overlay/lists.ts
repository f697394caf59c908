import { CONFIG, type Config } from '../schema.ts';
import { type Fields, fieldsOf, type ListShape } from '../shape.ts';

/** These sections come first in a payload. A fragment that has one is merged with all of it. */
export const WHOLE_SECTIONS = ['ignition', 'kernelArguments'] as const;
const LISTED_SECTIONS = ['passwd', 'storage', 'systemd'] as const;
export type ListedSection = (typeof LISTED_SECTIONS)[number];

/** A list such as `storage.files`, whose entries are merged one by one. */
export interface List {
  section: ListedSection;
  name: string;
  key: (entry: Fields) => string;
  /** Whether it lists files, directories or links, among which a path may occur only once. */
  holdsNodes: boolean;
}

/** The lists that make up the rest of a payload, in the order in which it has them. */
export const LISTS: List[] = LISTED_SECTIONS.flatMap((section) =>
  fieldsOf(CONFIG.fields[section]).map(([name, shape]) => {
    const { key, keySpace } = shape as ListShape;
    return { section, name, key: key as List['key'], holdsNodes: keySpace === 'nodes' };
  }),
);

export function entriesOf(config: Config, { section, name }: List): Fields[] {
  return (config[section] as Record<string, Fields[] | undefined> | undefined)?.[name] ?? [];
}
