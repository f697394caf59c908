import type { ServerResponse } from 'node:http';
import type { Socket } from 'node:net';

/** Limits pipelining per connection. Nodes never pipeline, and unread responses take memory. */
const MAX_PENDING_RESPONSES = 16;

interface Connection {
  /** The socket that carries HTTP, set at the first request. With TLS it wraps the accepted one. */
  stream?: Socket;
  /** The unfinished responses, oldest first. */
  pending: ServerResponse[];
}

/** Returns the TCP socket under a TLS socket, or else the socket itself. */
export function acceptedSocket(socket: Socket & { _parent?: Socket | null }): Socket {
  return socket._parent ?? socket;
}

/**
 * A listener's connections. Beyond `max`, a new one evicts the one that has been idle longest, so
 * that silent peers cannot keep others out. That is safe: a node retries when a connection closes
 * before its response, and a connection with a response in progress is never evicted.
 */
export class Connections {
  /** By accepted socket, in eviction order. */
  readonly #open = new Map<Socket, Connection>();
  readonly #max: number;
  #evicted = 0;
  /** Called when a response or a connection has ended. */
  onEnd: (() => void) | undefined;

  constructor(max: number) {
    this.#max = max;
  }

  get size(): number {
    return this.#open.size;
  }

  get evicted(): number {
    return this.#evicted;
  }

  /** Whether any response is unfinished. */
  get busy(): boolean {
    for (const { pending } of this.#open.values()) if (pending.length > 0) return true;
    return false;
  }

  get pendingResponses(): number {
    return [...this.#open.values()].reduce((sum, { pending }) => sum + pending.length, 0);
  }

  /** Whether any connection has carried a request. */
  get used(): boolean {
    for (const { stream } of this.#open.values()) if (stream) return true;
    return false;
  }

  accept(socket: Socket): void {
    this.#open.set(socket, { pending: [] });
    socket.on('close', () => {
      this.#open.delete(socket);
      this.onEnd?.();
    });
    if (this.#open.size > this.#max) this.#evictOne();
  }

  /** Tracks a response. Returns false if its connection is gone or has too many pending. */
  track(response: ServerResponse): boolean {
    const stream = response.req.socket;
    const socket = acceptedSocket(stream);
    const connection = this.#open.get(socket);
    if (!connection || connection.pending.length >= MAX_PENDING_RESPONSES) return false;
    // Once the peer has hung up and the kernel has every answer, a TLS alert and a half-close only
    // cost CPU. The kernel still delivers what it holds, since no input is left unread.
    if (!connection.stream) {
      stream.prependListener('end', () => connection.pending.length === 0 && stream.destroy());
    }
    connection.stream = stream;
    connection.pending.push(response);
    this.#moveToBack(socket, connection);
    response.on('close', () => {
      connection.pending.shift();
      this.onEnd?.();
    });
    return true;
  }

  /** Returns the response that a connection has begun to send and not finished. */
  beingSent(socket: Socket): ServerResponse | undefined {
    return this.#open.get(socket)?.pending.find(({ headersSent }) => headersSent);
  }

  /** Half-closes each connection that has carried a request. */
  endUsed(): void {
    for (const { stream } of this.#open.values()) stream?.end();
  }

  destroyAll(): void {
    for (const socket of this.#open.keys()) socket.destroy();
  }

  /** Closes the longest-idle connection. There always is one, since the new connection is idle. */
  #evictOne(): void {
    for (const [socket, connection] of this.#open) {
      const [current] = connection.pending;
      if (current?.req.complete && !current.writableEnded) {
        this.#moveToBack(socket, connection);
        continue;
      }
      this.#open.delete(socket);
      this.#evicted++;
      socket.destroy();
      return;
    }
  }

  #moveToBack(socket: Socket, connection: Connection): void {
    this.#open.delete(socket);
    this.#open.set(socket, connection);
  }
}
