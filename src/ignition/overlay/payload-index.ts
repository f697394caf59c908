import { composeConfigs } from '../compose.ts';
import { Diagnostics } from '../diagnostics.ts';
import { MAX_EXPANDED_BYTES, MAX_VALUES } from '../limits.ts';
import { lowerConfig } from '../lower.ts';
import { readPayload, serialize, summarize, type Summary, writePayload } from '../payload.ts';
import type { Config } from '../schema.ts';
import type { Spec } from '../spec.ts';
import { readExtra } from './fragment.ts';
import { entriesOf, LISTS, type ListedSection, WHOLE_SECTIONS } from './lists.ts';
import { indexPaths, type PathIndex } from './paths.ts';

/** A part of a payload's bytes. `end` is exclusive. */
export interface Range {
  start: number;
  end: number;
}

export interface ListIndex {
  /** Where each entry starts, and then one past the closing bracket, as if it were a comma. */
  starts: number[];
  /** The position of each entry in the list, by its key. */
  positions: Map<string, number>;
}

/** A valid payload as the merge writes it, and where its parts are. It can cross threads. */
export interface PayloadIndex extends Summary {
  bytes: Uint8Array;
  sections: Partial<Record<(typeof WHOLE_SECTIONS)[number], Range>>;
  /** One for each of `LISTS`, in that order. */
  lists: ListIndex[];
  paths: PathIndex;
}

export interface IndexForm {
  /** The newest spec of the fragments to come. The merge gives the payload that spec, or its own. */
  spec: Spec;
  /** The spec of a client that cannot read the result. */
  loweredTo?: Spec | undefined;
  /** The `extra` of the overlays to come. */
  extra?: string | undefined;
}

/**
 * Returns undefined if the payload cannot take this form, or leaves a fragment less than half of
 * the size limits. Only the full merge can then tell whether a fragment fits.
 */
export function indexPayload(
  payload: Uint8Array,
  { spec, loweredTo, extra }: IndexForm,
): PayloadIndex | undefined {
  const diagnostics = new Diagnostics();
  const base = readPayload(payload, diagnostics);
  if (!base) return undefined;
  const configs = [base, ...readExtra({ extra }, diagnostics), { ignition: { version: spec } }];
  const merged = composeConfigs(configs, diagnostics);
  const config = loweredTo ? lowerConfig(merged, loweredTo, diagnostics) : merged;
  const bytes = writePayload(config, diagnostics);
  const { values, expandedBytes } = diagnostics.budget;
  if (!bytes || values < MAX_VALUES / 2 || expandedBytes < MAX_EXPANDED_BYTES / 2) return undefined;
  return { ...summarize(config), bytes, ...locateParts(config), paths: indexPaths(config) };
}

/** Adds up the lengths of a config's parts, in the order in which they are serialized. */
function locateParts(config: Config): Pick<PayloadIndex, 'sections' | 'lists'> {
  let at = 0;
  const pass = (value: unknown): number => (at += Buffer.byteLength(serialize(value)));
  // Each key comes after a brace or a comma, and before a colon.
  const passKey = (key: string): number => (at += `,"${key}":`.length);

  const sections: PayloadIndex['sections'] = {};
  for (const name of WHOLE_SECTIONS) {
    if (config[name]) sections[name] = { start: passKey(name), end: pass(config[name]) };
  }

  let open: ListedSection | undefined;
  const lists = LISTS.map((list): ListIndex => {
    const entries = entriesOf(config, list);
    const positions = new Map(entries.map((entry, position) => [list.key(entry), position]));
    if (entries.length === 0) return { starts: [], positions };
    if (open !== list.section) {
      if (open) at += '}'.length;
      passKey((open = list.section));
    }
    passKey(list.name);
    const starts = [++at];
    for (const entry of entries) starts.push((at = pass(entry) + ','.length));
    return { starts, positions };
  });
  return { sections, lists };
}
