import { asBuffer } from '../base/bytes.ts';
import type { ConfigEngine } from '../ignition/engine.ts';
import type { PayloadIndex, Range } from '../ignition/overlay/payload-index.ts';
import type { Spec } from '../ignition/spec.ts';
import type { Render } from '../pools/pool.ts';
import type { BodyCache, Cached } from './body-cache.ts';
import { type Extra, findSlots } from './slots.ts';
import type { BodyResult } from './variants.ts';

/** About what an index holds in memory for each entry of the payload. */
const INDEX_ENTRY_BYTES = 200;

export interface IndexOptions {
  engine: ConfigEngine;
  shared: BodyCache;
  payloadOf: (render: Render) => Cached<BodyResult>;
}

/** An entry of the shared cache. It has no `index` if the payload cannot be indexed in that form. */
export interface Indexed {
  index?: PayloadIndex;
  slots: Range[];
  key: string;
  size: number;
}

/** Returns a payload's index in one form, which is built once, on another thread. */
export function cachedIndex(
  { engine, shared, payloadOf }: IndexOptions,
  render: Render,
  { spec, loweredTo, extra }: { spec: Spec; loweredTo?: Spec; extra: Extra | undefined },
): Cached<Indexed> {
  const key = `${render.digest} ${spec} index ${loweredTo ?? ''} ${extra?.id ?? ''}`;
  return shared.getOrBuild(key, async (): Promise<Indexed> => {
    const body = await payloadOf(render);
    const form = { spec, loweredTo, extra: extra?.config };
    const index = 'bytes' in body && (await engine.indexPayload(body.bytes, form));
    if (!index) return { slots: [], key, size: 0 };
    if (body.bytes.equals(index.bytes)) index.bytes = body.bytes;
    const entries = index.lists.reduce((sum, { starts }) => sum + starts.length, 0);
    const size = index.bytes.length + entries * INDEX_ENTRY_BYTES;
    return { index, slots: findSlots(asBuffer(index.bytes)), key, size };
  });
}
