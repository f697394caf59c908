/** The name that `word` is probably a slip for. */
export function nearest(word: string, names: string[]): string | undefined {
  const wanted = word.toLowerCase().replace(/[_\s-]/g, '');
  let best: string | undefined;
  let limit = wanted.length > 4 ? 2 : 1;
  for (const name of names) {
    if (Math.abs(name.length - wanted.length) > limit) continue;
    const edits = editsBetween(wanted, name.toLowerCase());
    if (edits <= limit) [best, limit] = [name, edits - 1];
  }
  return best;
}

/** Counts insertions, deletions, changes, and swaps of neighbours. */
function editsBetween(a: string, b: string): number {
  const rows: number[][] = [];
  const cell = (i: number, j: number) => (i && j ? (rows[i - 1]?.[j - 1] ?? 0) : i + j);
  for (let i = 1; i <= a.length; i++) {
    const row: number[] = [];
    rows.push(row);
    for (let j = 1; j <= b.length; j++) {
      const changed = cell(i - 1, j - 1) + Number(a[i - 1] !== b[j - 1]);
      const isSwap = i > 1 && j > 1 && a[i - 1] === b[j - 2] && a[i - 2] === b[j - 1];
      const swapped = isSwap ? cell(i - 2, j - 2) + 1 : Infinity;
      row.push(Math.min(changed, swapped, cell(i - 1, j) + 1, cell(i, j - 1) + 1));
    }
  }
  return cell(a.length, b.length);
}
