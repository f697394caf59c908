/** Pairs of a prefix and what replaces it, the longest prefix first. */
export type RegistryRules = [source: string, mirror: string][];

const PAIR = /^\s*([^\s=]+?)\/?=([^\s=]+?)\/?\s*$/;

/** Reads `source=mirror,source=mirror`. Nothing at all, or a lone `=`, means none. */
export function parseOverrides(text: string): RegistryRules {
  if (['', '='].includes(text.trim())) return [];
  const pairs = text.split(',').map((pair): RegistryRules[number] => {
    const [, source, mirror] = PAIR.exec(pair) ?? [];
    if (source && mirror) return [source, mirror];
    throw new Error(`expected SOURCE=MIRROR, but got ${JSON.stringify(pair)}`);
  });
  return [...new Map(pairs)].sort(longestSourceFirst);
}

/** Applies the longest of the overrides that match. */
export function applyOverrides(image: string, overrides: RegistryRules): string {
  return rewriteByEachRule(image, overrides)[0] ?? image;
}

/** The image's name under each rule that matches, in the order of the rules. */
export function rewriteByEachRule(image: string, rules: RegistryRules): string[] {
  return rules.flatMap(([source, mirror]) => {
    const rest = image.slice(source.length);
    // A prefix counts only if it ends where a part of the reference does. After a bare host, a
    // colon begins a port, which makes it another registry.
    const boundary = source.includes('/') ? /^($|[/@:])/ : /^($|[/@])/;
    return image.startsWith(source) && boundary.test(rest) ? [mirror + rest] : [];
  });
}

/**
 * Reads `OPENSHIFT_IMG_OVERRIDES`, in which a source is repeated for each of its mirrors. A
 * malformed pair is skipped, as HyperShift skips it.
 */
export function parseMirrors(text = ''): RegistryRules {
  const pairs = text.split(',').flatMap((pair): RegistryRules => {
    const [, source, mirror] = PAIR.exec(pair) ?? [];
    return source && mirror ? [[source, mirror]] : [];
  });
  return pairs.sort(longestSourceFirst);
}

function longestSourceFirst([a]: RegistryRules[number], [b]: RegistryRules[number]): number {
  return b.length - a.length;
}

/** Whether the reference names a digest. A tag can move. */
export function isPinned(image: string): boolean {
  return image.includes('@');
}
