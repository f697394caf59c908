/** Returns the name of which `word` is probably a misspelling. */
export function nearest(word: string, names: string[]): string | undefined {
  const wanted = word.toLowerCase().replace(/[_\s-]/g, '');
  const mostEdits = wanted.length > 4 ? 2 : 1;
  for (let edits = 0; edits <= mostEdits; edits++) {
    const found = names.find((name) => isWithin(edits, wanted, name.toLowerCase()));
    if (found) return found;
  }
  return undefined;
}

/** An edit inserts, deletes or changes a character, or swaps two neighbours. */
function isWithin(edits: number, a: string, b: string): boolean {
  if (a === b) return true;
  if (edits === 0 || Math.abs(a.length - b.length) > edits) return false;
  let at = 0;
  while (a[at] === b[at]) at++;
  const skipping = (inA: number, inB: number) =>
    isWithin(edits - 1, a.slice(at + inA), b.slice(at + inB));
  const isSwap = a[at] === b[at + 1] && a[at + 1] === b[at];
  return skipping(1, 1) || skipping(1, 0) || skipping(0, 1) || (isSwap && skipping(2, 2));
}
