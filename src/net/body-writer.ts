import type { ServerResponse } from 'node:http';

/** The most that one TLS record holds. */
const RECORD_BYTES = 16 * 1024;
const LARGE_SLICE_BYTES = 8 * RECORD_BYTES;
const LARGE_AT_ONCE = 256;

export interface Progress {
  /** The kernel has taken one more slice. */
  onSlice: () => void;
  /** It has taken them all. */
  onWhole: () => void;
}

/**
 * Sends bodies slice by slice, because TLS keeps an encrypted copy of each write until the client
 * has taken it. Large slices cost less CPU, so downloads get them while there are few.
 */
export class BodyWriter {
  #large = 0;

  send(response: ServerResponse, body: Buffer, { onSlice, onWhole }: Progress): void {
    const { socket } = response;
    // An answer that is queued behind another may never hear that its connection closed.
    const large = socket !== null && this.#large < LARGE_AT_ONCE;
    if (large) {
      this.#large++;
      response.once('close', () => this.#large--);
    }
    const sliceBytes = large ? LARGE_SLICE_BYTES : RECORD_BYTES;
    let sent = 0;
    const next = (error?: Error | null): void => {
      if (error ?? response.req.socket.destroyed) return;
      onSlice();
      if (sent < body.length) {
        response.write(body.subarray(sent, (sent += sliceBytes)), next);
      } else {
        onWhole();
        // Not with the last slice: a connection whose answer has ended may be evicted.
        response.end();
      }
    };
    next();
  }
}
