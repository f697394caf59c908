import { isUtf8 } from 'node:buffer';
import { structuredPatch } from 'diff';
import { digestOf } from '../base/digest.ts';
import type { Change, Detail, FieldChange } from './schema.ts';
import { isSecretData, isSecretField, isSecretValue } from './secrets.ts';

/** The search for a shortest diff takes time in the square of this number of changed lines. */
const MAX_CHANGED_LINES = 5000;
/** How much text one result may hold. Later contents get only their size and digest. */
const MAX_SHOWN_CHARACTERS = 4 * 1024 * 1024;
const CONTEXT_LINES = 3;

/** A scalar as text, or decoded contents. */
export type FieldValue = string | Buffer | undefined;

/** Describes changed fields in as much detail as the reader may see. Every value passes here. */
export class Describer {
  readonly #detail: Detail;
  #charactersLeft = MAX_SHOWN_CHARACTERS;
  /** Many machines have the same change, which is computed and counted once. */
  readonly #linesByDigests = new Map<string, string[] | undefined>();

  constructor(detail: Detail) {
    this.#detail = detail;
  }

  /** Returns nothing if the values are equal. A secret on either side masks both. */
  field(path: string, from: FieldValue, to: FieldValue, isSecret = false): FieldChange[] {
    if (from === to || (Buffer.isBuffer(from) && Buffer.isBuffer(to) && from.equals(to))) return [];
    const change: FieldChange = { path, action: actionOf(from, to) };
    if (this.#detail === 'list') return [change];
    if ((isSecret && this.#detail === 'masked') || this.masks(path, from, to)) {
      return [{ ...change, omitted: 'masked' }];
    }

    if (typeof from === 'string') change.from = from;
    else if (from) change.fromData = { bytes: from.length, digest: digestOf(from) };
    if (typeof to === 'string') change.to = to;
    else if (to) change.toData = { bytes: to.length, digest: digestOf(to) };
    if (!change.fromData && !change.toData) return [change];

    const [oldText, newText] = [textOf(from), textOf(to)];
    if (oldText === undefined || newText === undefined) return [{ ...change, omitted: 'binary' }];
    const key = `${change.fromData?.digest} ${change.toData?.digest}`;
    if (!this.#linesByDigests.has(key))
      this.#linesByDigests.set(key, this.#lines(oldText, newText));
    const lines = this.#linesByDigests.get(key);
    return [lines ? { ...change, lines } : { ...change, omitted: 'too-large' }];
  }

  /** Takes the values out of a change that is secret as a whole. */
  conceal(change: Change): Change {
    if (this.#detail !== 'masked') return change;
    const fields = change.fields.map(({ path, action }): FieldChange => ({
      path,
      action,
      omitted: 'masked',
    }));
    return { ...change, fields };
  }

  /** Whether values are masked for their field's name, or for what they hold. */
  masks(path: string, ...values: FieldValue[]): boolean {
    const isSecret = (value: FieldValue) =>
      typeof value === 'string' ? isSecretValue(value) : value && isSecretData(path, value);
    return this.#detail === 'masked' && (isSecretField(path) || values.some(isSecret));
  }

  /** Reports it if the items that both lists have come in another order. */
  order(path: string, from: string[], to: string[]): FieldChange[] {
    const shared = (items: string[], others: Set<string>) =>
      JSON.stringify(items.filter((item) => others.has(item)));
    const changes = this.field(path, shared(from, new Set(to)), shared(to, new Set(from)));
    return changes.map((change) => ({ ...change, action: 'reordered' }));
  }

  #lines(from: string, to: string): string[] | undefined {
    const options = { context: CONTEXT_LINES, maxEditLength: MAX_CHANGED_LINES };
    const lines = structuredPatch('', '', from, to, '', '', options)?.hunks.flatMap((hunk) => [
      `@@ -${range(hunk.oldStart, hunk.oldLines)} +${range(hunk.newStart, hunk.newLines)} @@`,
      ...hunk.lines,
    ]);
    const characters = lines?.reduce((sum, line) => sum + line.length, 0) ?? Infinity;
    if (characters > this.#charactersLeft) return undefined;
    this.#charactersLeft -= characters;
    return lines;
  }
}

export function actionOf(from: unknown, to: unknown): Change['action'] {
  if (from === undefined) return 'added';
  return to === undefined ? 'removed' : 'changed';
}

/** Returns undefined for binary data. A side without contents counts as empty. */
function textOf(value: FieldValue): string | undefined {
  if (!Buffer.isBuffer(value)) return '';
  return isUtf8(value) && !value.includes(0) ? value.toString() : undefined;
}

/** The unified format gives an empty range the number of the line before it. */
function range(start: number, length: number): string {
  return `${length === 0 ? start - 1 : start},${length}`;
}
