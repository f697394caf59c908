import type { Finding } from '../ignition/finding.ts';
import type { Range } from '../ignition/overlay/payload-index.ts';
import type { Part } from '../ignition/overlay/write-parts.ts';
import type { BodyCache, Cached } from './body-cache.ts';
import { type Deflated, deflatePiece, joinGzip } from './gzip-join.ts';
import { type Extra, fillSlots } from './slots.ts';
import type { NodeBody } from './variants.ts';

/** Ranges are also cut at multiples of this, so a new cut costs only one such piece's compression. */
const DEFLATE_PIECE_BYTES = 128 * 1024;
/** A shorter range is sent uncompressed, which is cheaper than looking it up. */
const MIN_DEFLATE_BYTES = 256;

/** How to put a node's body together from cached bytes and text of its own. */
export interface Layout {
  source: Buffer;
  parts: Part[];
  /** Where `source` has slots, in order. */
  slots: Range[];
  hasKernelArguments: boolean;
  findings: Finding[];
  /** Names `source` in `cache`, where its compressed ranges are kept. */
  key: string;
  cache: BodyCache;
  /** Whether other nodes' bodies are made from the same `source`. */
  isShared: boolean;
}

/** Returns a body whose chunks refer to the cached bytes without copying them. */
export function assemble(layout: Layout, gzip: boolean, extra?: Extra): Cached<NodeBody> {
  const { source, hasKernelArguments, findings, isShared } = layout;
  const parts = layout.slots.length > 0 ? cutAtSlots(layout) : layout.parts;
  let ownBytes = isShared ? 0 : source.length;
  const own = (text: string): Buffer => {
    const bytes = Buffer.from(extra ? fillSlots(text, extra.values) : text);
    ownBytes += bytes.length;
    return bytes;
  };
  if (!gzip) {
    const chunks = parts.map((part) =>
      typeof part === 'string' ? own(part) : source.subarray(part.start, part.end),
    );
    return { chunks, ownBytes, hasKernelArguments, findings };
  }

  const pieces: Cached<Deflated | Buffer>[] = [];
  for (const part of parts) {
    if (typeof part === 'string') pieces.push(own(part));
    else pieces.push(...deflateRange(layout, part.start, part.end));
  }
  const join = (ready: (Deflated | Buffer)[]): NodeBody => ({
    chunks: joinGzip(ready),
    ownBytes,
    hasKernelArguments,
    findings,
  });
  return pieces.some((piece) => piece instanceof Promise)
    ? Promise.all(pieces.map((piece) => Promise.resolve(piece))).then(join)
    : join(pieces as (Deflated | Buffer)[]);
}

/** Makes each slot a part of its own. No range ends inside a slot, which lies within a string. */
function cutAtSlots({ source, parts, slots }: Layout): Part[] {
  const cut: Part[] = [];
  for (const part of parts) {
    if (typeof part === 'string') {
      cut.push(part);
      continue;
    }
    let { start } = part;
    for (const slot of slots) {
      if (slot.start < start || slot.end > part.end) continue;
      cut.push({ start, end: slot.start }, source.toString('latin1', slot.start, slot.end));
      start = slot.end;
    }
    cut.push({ start, end: part.end });
  }
  return cut;
}

function deflateRange(layout: Layout, from: number, to: number): Cached<Deflated | Buffer>[] {
  const { source, key, cache } = layout;
  const pieces: Cached<Deflated | Buffer>[] = [];
  for (let start = from; start < to;) {
    const end = Math.min(to, start - (start % DEFLATE_PIECE_BYTES) + DEFLATE_PIECE_BYTES);
    const data = source.subarray(start, end);
    const deflate = () => cache.getOrBuild(`${key} ${start}-${end}`, () => deflatePiece(data));
    pieces.push(data.length < MIN_DEFLATE_BYTES ? data : deflate());
    start = end;
  }
  return pieces;
}
