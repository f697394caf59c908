import { posix } from 'node:path';
import { Diagnostics } from '../diagnostics.ts';
import { type ConfigFile, isTemplateName } from '../folder.ts';
import { readDocuments } from '../inputs/files.ts';
import { childOf, textOf, type Tree } from '../syntax/tree.ts';
import { hasMarker, parseTemplate } from '../templates/parse.ts';
import { LOCAL_KEYS, localPath } from './local-files.ts';

/** Paths below the files directory: normalized, sorted and without repeats. `.` is its root. */
export interface LocalReferences {
  files: string[];
  trees: string[];
}

/**
 * Lists what the Butane documents in a file embed. Any other file, and one that cannot be parsed,
 * embeds nothing. Mistakes are left for the translation to report.
 */
export function localReferences(file: ConfigFile): LocalReferences {
  const found = { files: new Set<string>(), trees: new Set<string>() };
  const visit = (tree: Tree, key: string, paths: Set<string>): void => {
    if (tree.kind === 'list') {
      for (const item of tree.items) visit(item, key, key === 'trees' ? found.trees : paths);
    } else if (tree.kind === 'object') {
      for (const member of tree.members) visit(member.value, member.key, paths);
    } else if (LOCAL_KEYS.has(key)) {
      const written = textOf(tree);
      const path = written && !hasMarker(written) ? localPath(written) : undefined;
      if (path !== undefined) paths.add(path);
    }
  };
  const diagnostics = new Diagnostics();
  const documents = isTemplateName(posix.basename(file.name))
    ? (parseTemplate(file, diagnostics)?.documents ?? [])
    : readDocuments(file, diagnostics).map(({ tree }) => tree);
  for (const tree of documents) {
    if (tree && childOf(tree, 'variant')) visit(tree, '', found.files);
  }
  return { files: [...found.files].sort(), trees: [...found.trees].sort() };
}
