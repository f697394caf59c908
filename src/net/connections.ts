import type { ServerResponse } from 'node:http';
import type { Socket } from 'node:net';

/** No node sends a request before it has its last answer, and each unread answer takes memory. */
const MAX_ANSWERS_OWED = 16;

interface Connection {
  /** What requests are read from, once there has been one. With TLS, not the accepted socket. */
  stream?: Socket;
  /** Oldest first. */
  owed: ServerResponse[];
}

/** Node links a TLS socket to the one that was accepted. */
export function acceptedSocket(socket: Socket & { _parent?: Socket | null }): Socket {
  return socket._parent ?? socket;
}

/**
 * A listener's connections. Beyond `max`, a new one takes the place of the one that has gone
 * longest without a request, so that silent peers cannot keep others out. A node retries a
 * connection that closes before its answer, and one that is being answered is never chosen.
 */
export class Connections {
  /** By accepted socket, the next to make way first. */
  readonly #open = new Map<Socket, Connection>();
  readonly #max: number;
  #evicted = 0;
  /** Called when an answer or a connection has ended. */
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

  /** Whether any connection is owed an answer. */
  get answering(): boolean {
    for (const { owed } of this.#open.values()) if (owed.length > 0) return true;
    return false;
  }

  get answersOwed(): number {
    return [...this.#open.values()].reduce((sum, { owed }) => sum + owed.length, 0);
  }

  /** Whether any connection has carried a request. */
  get used(): boolean {
    for (const { stream } of this.#open.values()) if (stream) return true;
    return false;
  }

  accept(socket: Socket): void {
    this.#open.set(socket, { owed: [] });
    socket.on('close', () => {
      this.#open.delete(socket);
      this.onEnd?.();
    });
    if (this.#open.size > this.#max) this.#evictOne();
  }

  /** Notes a request. False if its connection may have no further answer. */
  owe(response: ServerResponse): boolean {
    const stream = response.req.socket;
    const socket = acceptedSocket(stream);
    const connection = this.#open.get(socket);
    if (!connection || connection.owed.length >= MAX_ANSWERS_OWED) return false;
    connection.stream = stream;
    connection.owed.push(response);
    this.#moveToBack(socket, connection);
    response.on('close', () => {
      connection.owed.shift();
      this.onEnd?.();
    });
    return true;
  }

  /** The answer that has begun on a connection, and is not yet over. */
  beingSent(socket: Socket): ServerResponse | undefined {
    return this.#open.get(socket)?.owed.find(({ headersSent }) => headersSent);
  }

  /** Tells each peer that has had an answer that there will be no more. */
  endUsed(): void {
    for (const { stream } of this.#open.values()) stream?.end();
  }

  destroyAll(): void {
    for (const socket of this.#open.keys()) socket.destroy();
  }

  /** Ends at the newest connection, at the latest. */
  #evictOne(): void {
    for (const [socket, connection] of this.#open) {
      const [current] = connection.owed;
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
