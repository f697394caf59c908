/** Pairs of a prefix and what replaces it, the longest prefix first. */
export type Overrides = [source: string, mirror: string][];

/** Reads `source=mirror,source=mirror`. Nothing at all, or a lone `=`, means none. */
export function parseOverrides(text: string): Overrides {
  if (['', '='].includes(text.trim())) return [];
  const pairs = text.split(',').map((pair): Overrides[number] => {
    const [, source, mirror] = /^\s*([^\s=]+?)\/?=([^\s=]+?)\/?\s*$/.exec(pair) ?? [];
    if (source && mirror) return [source, mirror];
    throw new Error(`expected SOURCE=MIRROR, but got ${JSON.stringify(pair)}`);
  });
  return [...new Map(pairs)].sort(([a], [b]) => b.length - a.length);
}

/** A prefix counts only if it ends where a part of the reference does. */
export function overridden(image: string, overrides: Overrides): string {
  for (const [source, mirror] of overrides) {
    if (!image.startsWith(source)) continue;
    const rest = image.slice(source.length);
    // After a bare host, a colon begins a port, which makes it another registry.
    const boundary = source.includes('/') ? /^($|[/@:])/ : /^($|[/@])/;
    if (boundary.test(rest)) return mirror + rest;
  }
  return image;
}

/** Whether the reference names a digest. A tag can move. */
export function isPinned(image: string): boolean {
  return image.includes('@');
}
