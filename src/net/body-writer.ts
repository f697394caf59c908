import type { ServerResponse } from 'node:http';

/** The most that one TLS record holds. */
const RECORD_BYTES = 16 * 1024;
const LARGE_SLICE_BYTES = 8 * RECORD_BYTES;
const MAX_LARGE_SLICE_DOWNLOADS = 256;

export interface Progress {
  /** The kernel has taken one more slice. */
  onSlice: () => void;
  /** The kernel has taken the whole body. */
  onComplete: () => void;
}

/**
 * Sends bodies slice by slice, because TLS keeps an encrypted copy of each write until the client
 * has taken it. Large slices cost less CPU, so downloads get them while there are few.
 */
export class BodyWriter {
  #largeSliceDownloads = 0;

  send(response: ServerResponse, chunks: Buffer[], { onSlice, onComplete }: Progress): void {
    const { socket } = response;
    // A pipelined response has no socket yet, and may never emit the `close` that lowers the count.
    const large = socket !== null && this.#largeSliceDownloads < MAX_LARGE_SLICE_DOWNLOADS;
    if (large) {
      this.#largeSliceDownloads++;
      response.once('close', () => this.#largeSliceDownloads--);
    }
    const sliceBytes = large ? LARGE_SLICE_BYTES : RECORD_BYTES;
    const slices = slicesOf(chunks, sliceBytes);
    const next = (error?: Error | null): void => {
      if (error ?? response.req.socket.destroyed) return;
      onSlice();
      const { value: slice } = slices.next();
      if (slice) {
        // A response holds back the writes of one tick, so a slice goes out in one piece.
        for (const piece of slice) response.write(piece, piece === slice.at(-1) ? next : undefined);
      } else {
        onComplete();
        // This waits for the last slice, since a connection whose response has ended may be evicted.
        response.end();
      }
    };
    next();
  }
}

/** Cuts and groups chunks, without copying, so that each slice but the last has `sliceBytes`. */
function* slicesOf(chunks: Buffer[], sliceBytes: number): Generator<Buffer[], undefined> {
  let slice: Buffer[] = [];
  let room = sliceBytes;
  for (const chunk of chunks) {
    for (let at = 0; at < chunk.length;) {
      const piece = chunk.subarray(at, at + room);
      slice.push(piece);
      at += piece.length;
      room -= piece.length;
      if (room > 0) continue;
      yield slice;
      [slice, room] = [[], sliceBytes];
    }
  }
  if (slice.length > 0) yield slice;
}
