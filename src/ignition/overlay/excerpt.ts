import { asBuffer } from '../../base/bytes.ts';
import type { Config } from '../schema.ts';
import type { Fields } from '../shape.ts';
import { LOCATION, locationOf } from '../syntax/source-location.ts';
import { entriesOf, type List, LISTS, WHOLE_SECTIONS } from './lists.ts';
import type { Related } from './paths.ts';
import type { ListIndex, PayloadIndex, Range } from './payload-index.ts';

type WholeSection = (typeof WHOLE_SECTIONS)[number];

/** Selects the parts of an indexed payload that a fragment has a bearing on, and reads only those. */
export class Excerpt {
  readonly sections = new Set<WholeSection>();
  /** The size of what is selected. */
  bytes = 0;
  readonly #index: PayloadIndex;
  /** For each of `LISTS`, the position of each selected entry by its key. */
  readonly #selected = LISTS.map(() => new Map<string, number>());

  constructor(index: PayloadIndex) {
    this.#index = index;
  }

  /** Selects what `config` merges with or displaces. */
  addOverridden(config: Config): void {
    if (Object.keys(config.ignition).length > 1) this.#addSection('ignition');
    if (config.kernelArguments) this.#addSection('kernelArguments');
    for (const list of LISTS) {
      const keys = entriesOf(config, list).map(list.key);
      this.#add(keys, (other) => other === list || (list.holdsNodes && other.holdsNodes));
    }
  }

  addRelated({ nodes, parents, units }: Related): void {
    this.#add(nodes, ({ holdsNodes }) => holdsNodes);
    this.#add(parents, ({ name }) => name === 'files' || name === 'links');
    this.#add(units, ({ name }) => name === 'units');
  }

  /** Returns the keys and positions of what is selected from one of `LISTS`, in the list's order. */
  entriesOf(listNumber: number): [key: string, position: number][] {
    return [...(this.#selected[listNumber] ?? [])].sort(([, a], [, b]) => a - b);
  }

  /** Returns a config that holds only what is selected. */
  read(): Config {
    const { spec, sections, lists } = this.#index;
    const config: Config = { ignition: { version: spec } };
    for (const name of this.sections) {
      if (sections[name]) Object.assign(config, { [name]: this.#parse(sections[name], name) });
    }
    for (const [number, { section, name }] of LISTS.entries()) {
      const list = lists[number];
      if (!list || !this.#selected[number]?.size) continue;
      const fields = (config[section] ??= {}) as Fields;
      fields[name] = this.entriesOf(number).map(([, position]) =>
        this.#parse(rangeOfEntries(list, position, position + 1), section, name, position),
      );
    }
    return config;
  }

  #parse({ start, end }: Range, ...path: (string | number)[]): Fields {
    const fields = JSON.parse(asBuffer(this.#index.bytes).toString('utf8', start, end)) as Fields;
    fields[LOCATION] = locationOf({}, ...path);
    return fields;
  }

  #addSection(name: WholeSection): void {
    const range = this.#index.sections[name];
    if (range && !this.sections.has(name)) this.bytes += range.end - range.start;
    this.sections.add(name);
  }

  #add(keys: string[], isSearched: (list: List) => boolean): void {
    if (keys.length === 0) return;
    for (const [number, list] of LISTS.entries()) {
      const [listIndex, selected] = [this.#index.lists[number], this.#selected[number]];
      if (!listIndex || !selected || !isSearched(list)) continue;
      for (const key of keys) {
        const position = listIndex.positions.get(key);
        if (position === undefined || selected.has(key)) continue;
        selected.set(key, position);
        const { start, end } = rangeOfEntries(listIndex, position, position + 1);
        this.bytes += end - start;
      }
    }
  }
}

/** The bytes of a list's entries from position `from` up to `to`, with the commas between them. */
export function rangeOfEntries({ starts }: ListIndex, from: number, to: number): Range {
  return { start: starts[from] ?? 0, end: (starts[to] ?? 0) - 1 };
}
