import { statSync } from 'node:fs';
import type { Flag } from './flags.ts';
import { list } from './values.ts';

/** `serve`, `validate` and `render` share this flag, so that they let a pool read the same files. */
export const INCLUDE_ROOT_FLAG: { includeRoot: Flag<string[]> } = {
  includeRoot: {
    value: 'DIR,…',
    repeatable: true,
    help: 'Let pools include and embed files below these folders, besides the parent of --pools',
    parse: (value) => list(value).map(existingFolder),
  },
};

export function existingFolder(path: string): string {
  if (statSync(path, { throwIfNoEntry: false })?.isDirectory()) return path;
  throw new Error(`expected a folder, but got ${JSON.stringify(path)}`);
}
