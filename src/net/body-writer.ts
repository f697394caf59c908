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

  send(response: ServerResponse, body: Buffer, { onSlice, onComplete }: Progress): void {
    const { socket } = response;
    // A pipelined response has no socket yet, and may never emit the `close` that lowers the count.
    const large = socket !== null && this.#largeSliceDownloads < MAX_LARGE_SLICE_DOWNLOADS;
    if (large) {
      this.#largeSliceDownloads++;
      response.once('close', () => this.#largeSliceDownloads--);
    }
    const sliceBytes = large ? LARGE_SLICE_BYTES : RECORD_BYTES;
    let sent = 0;
    const next = (error?: Error | null): void => {
      if (error ?? response.req.socket.destroyed) return;
      onSlice();
      if (sent < body.length) {
        response.write(body.subarray(sent, (sent += sliceBytes)), next);
      } else {
        onComplete();
        // This waits for the last slice, since a connection whose response has ended may be evicted.
        response.end();
      }
    };
    next();
  }
}
