import { childOf, textOf, type Tree } from '../syntax/tree.ts';

const KINDS = ['MachineConfig', 'KubeletConfig', 'ContainerRuntimeConfig', 'PerformanceProfile'];
const KIND_IN_TEXT = new RegExp(`\\bkind["']?\\s*:\\s*["']?(${KINDS.join('|')})\\b`);
const SPEC_IN_TEXT = /\bspec["']?\s*:/;

/**
 * Finds a config for nodes inside an object of another kind, such as a Policy or a ConfigMap, and
 * gives its kind. It may be nested, text, or base64. A mere reference has no `spec`.
 */
export function wrappedKindIn(tree: Tree | undefined): string | undefined {
  if (tree?.kind === 'list') return firstIn(tree.items);
  if (tree?.kind === 'object') {
    const kind = textOf(childOf(tree, 'kind')) ?? '';
    if (KINDS.includes(kind) && childOf(tree, 'spec')) return kind;
    // An annotation may hold a copy of an object, which nothing applies.
    return firstIn(tree.members.filter(({ key }) => key !== 'metadata').map(({ value }) => value));
  }
  const written = textOf(tree) ?? '';
  const text = written.includes(':') ? written : Buffer.from(written, 'base64').toString();
  return SPEC_IN_TEXT.test(text) ? KIND_IN_TEXT.exec(text)?.[1] : undefined;
}

function firstIn(trees: Tree[]): string | undefined {
  for (const tree of trees) {
    const kind = wrappedKindIn(tree);
    if (kind) return kind;
  }
  return undefined;
}
