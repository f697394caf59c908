import { serialize } from '../payload.ts';
import type { Config } from '../schema.ts';
import { type Excerpt, rangeOfEntries } from './excerpt.ts';
import { type Fragment, HOSTNAME_PATH } from './fragment.ts';
import { entriesOf, type List, type ListedSection, LISTS, WHOLE_SECTIONS } from './lists.ts';
import type { ListIndex, PayloadIndex, Range } from './payload-index.ts';

/** A part of a node's config: a range of the indexed payload, or text of the node's own. */
export type Part = Range | string;

/** Describes the indexed payload with `merged` in place of the excerpt that it was made from. */
export function writeParts(
  index: PayloadIndex,
  excerpt: Excerpt,
  merged: Config,
  fragment: Fragment,
): Part[] {
  const writer = new PartWriter(index.bytes);
  for (const name of WHOLE_SECTIONS) {
    const own = excerpt.sections.has(name) ? merged[name] && serialize(merged[name]) : undefined;
    const part = own ?? index.sections[name];
    if (!part) continue;
    writer.syntax(`${name === 'ignition' ? '{' : ','}"${name}":`);
    writer.add(part);
  }

  let open: ListedSection | undefined;
  for (const [number, list] of LISTS.entries()) {
    const listIndex = index.lists[number];
    const items =
      listIndex && itemsOf(list, listIndex, excerpt.entriesOf(number), merged, fragment);
    if (!items?.length) continue;
    writer.syntax(open === list.section ? ',' : `${open ? '}' : ''},"${list.section}":{`);
    open = list.section;
    for (const [position, item] of items.entries()) {
      writer.syntax(position === 0 ? `"${list.name}":[` : ',');
      writer.add(item);
    }
    writer.syntax(']');
  }
  writer.syntax(open ? '}}' : '}');
  return writer.parts;
}

/** As in the merge, an entry keeps its place unless it was removed, and new entries go last. */
function itemsOf(
  list: List,
  index: ListIndex,
  selected: [key: string, position: number][],
  merged: Config,
  fragment: Fragment,
): Part[] {
  const entries = entriesOf(merged, list);
  const removed = selected.length > 0 ? removedKeys(list, fragment) : undefined;
  const items: Part[] = [];
  let [copied, written] = [0, 0];
  const copyUpTo = (position: number): void => {
    if (position > copied) items.push(rangeOfEntries(index, copied, position));
    copied = position + 1;
  };
  for (const [key, position] of selected) {
    copyUpTo(position);
    if (!removed?.has(key)) items.push(serialize(entries[written++]));
  }
  copyUpTo(index.positions.size);
  if (written < entries.length) items.push(serialize(entries.slice(written)).slice(1, -1));
  return items;
}

function removedKeys(list: List, { configs, replacesHostname }: Fragment): Set<string> {
  const siblings = LISTS.filter((other) => other !== list && other.holdsNodes && list.holdsNodes);
  const keys = siblings.flatMap((sibling) =>
    configs.flatMap((config) => entriesOf(config, sibling).map(sibling.key)),
  );
  return new Set(replacesHostname && list.name === 'files' ? [...keys, HOSTNAME_PATH] : keys);
}

/** Collects parts, and joins neighbours, so that a config has as few as it has changes. */
class PartWriter {
  readonly parts: Part[] = [{ start: 0, end: 0 }];
  readonly #bytes: Uint8Array;

  constructor(bytes: Uint8Array) {
    this.#bytes = bytes;
  }

  /** Adds ASCII text, which is taken from the payload if that goes on with the same. */
  syntax(text: string): void {
    const last = this.parts.at(-1);
    if (typeof last === 'object' && this.#hasAt(last.end, text)) last.end += text.length;
    else this.add(text);
  }

  add(part: Part): void {
    const last = this.parts.at(-1);
    if (typeof part === 'string') {
      if (typeof last === 'string') this.parts[this.parts.length - 1] = last + part;
      else this.parts.push(part);
    } else if (typeof last === 'object' && last.end === part.start) last.end = part.end;
    else this.parts.push({ start: part.start, end: part.end });
  }

  #hasAt(offset: number, text: string): boolean {
    for (let at = 0; at < text.length; at++) {
      if (this.#bytes[offset + at] !== text.charCodeAt(at)) return false;
    }
    return true;
  }
}
