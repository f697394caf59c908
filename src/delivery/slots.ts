import { randomUUID } from 'node:crypto';
import type { Range } from '../ignition/overlay/payload-index.ts';
import { percentEncode } from '../ignition/syntax/data-url.ts';

/** No config but one of this process's own can hold this text. */
const SLOT_PREFIX = `slot-${randomUUID()}-`;
const SLOT_SUFFIX = '.';
const SLOT = new RegExp(`${SLOT_PREFIX}(\\w+)\\${SLOT_SUFFIX}`, 'g');

/** A config that the server merges over a payload, before a node's own content, with values that differ for each fetch. */
export interface Extra {
  /** Names `config`, so that what is made from it can be cached. */
  id: string;
  /** An Ignition config, as text. It is validated with its slots still in it. */
  config: string;
  /** The value of each slot. */
  values: Record<string, string>;
}

/**
 * Returns the text that stands for a value in an `Extra`. It belongs in the data of a `data:,` URL,
 * where no value can make the config invalid. `name` is letters and digits.
 */
export function slot(name: string): string {
  return SLOT_PREFIX + name + SLOT_SUFFIX;
}

export function findSlots(config: Buffer): Range[] {
  const slots: Range[] = [];
  let end = 0;
  for (let start; (start = config.indexOf(SLOT_PREFIX, end)) >= 0;) {
    end = config.indexOf(SLOT_SUFFIX, start) + SLOT_SUFFIX.length;
    slots.push({ start, end });
  }
  return slots;
}

export function fillSlots(text: string, values: Extra['values']): string {
  return text.replace(SLOT, (_, name: string) => percentEncode(values[name] ?? ''));
}
