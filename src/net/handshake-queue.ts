import type { Server, Socket } from 'node:net';

/** This many concurrent handshakes keep a core busy at any likely round-trip time. */
const MAX_SLOTS = 512;
/** After this long a slow handshake continues, but its slot is given to another. */
const SLOT_TIMEOUT_MS = 2000;
/** Handshakes begun per event loop iteration. Probes and other requests wait behind them. */
const BATCH_SIZE = 8;

/**
 * Limits concurrent TLS handshakes, since that is when a connection begins to take memory. Only
 * peers that have sent data and not hung up are admitted: a server that is short of CPU would
 * otherwise spend it all on clients that have given up.
 */
export class HandshakeQueue {
  readonly #begin: (socket: Socket) => void;
  /** Served round-robin by address and newest first, so that a flood delays only itself. */
  readonly #waiting = new Map<string | undefined, PendingConnection[]>();
  readonly #slots = new Map<Socket, NodeJS.Timeout>();
  #admitting = false;

  /** Takes over the `connection` listeners that the server has now, which begin the handshake. */
  constructor(server: Server, timeoutMs: number) {
    const listeners = server.listeners('connection') as ((socket: Socket) => void)[];
    this.#begin = (socket) => listeners.forEach((listener) => listener.call(server, socket));
    server.removeAllListeners('connection').on('connection', (socket: Socket) => {
      const pending = new PendingConnection(socket, timeoutMs, () => this.#enqueue(pending));
      socket.on('close', () => this.release(socket));
    });
  }

  /** Frees a connection's slot for the next one. Idempotent. */
  release(socket: Socket): void {
    clearTimeout(this.#slots.get(socket));
    if (this.#slots.delete(socket)) this.#admitSoon();
  }

  #enqueue(pending: PendingConnection): void {
    const address = pending.socket.remoteAddress;
    const queue = this.#waiting.get(address) ?? [];
    // Timed-out connections collect at the front, which `#admit` never reaches during a flood.
    while (queue[0]?.socket.destroyed) queue.shift();
    queue.push(pending);
    this.#waiting.set(address, queue);
    this.#admitSoon();
  }

  #admitSoon(): void {
    if (this.#admitting || this.#waiting.size === 0 || this.#slots.size >= MAX_SLOTS) return;
    this.#admitting = true;
    setImmediate(() => {
      this.#admitting = false;
      this.#admit(Math.min(this.#slots.size + BATCH_SIZE, MAX_SLOTS));
      this.#admitSoon();
    });
  }

  #admit(upToSlots: number): void {
    for (const [address, queue] of this.#waiting) {
      if (this.#slots.size >= upToSlots) return;
      const pending = queue.pop();
      this.#waiting.delete(address);
      if (queue.length > 0) this.#waiting.set(address, queue);
      if (!pending || pending.socket.destroyed) continue;
      const socket = pending.detach();
      this.#slots.set(
        socket,
        setTimeout(() => this.release(socket), SLOT_TIMEOUT_MS),
      );
      this.#begin(socket);
    }
  }
}

/** No client sends this much before the server replies. */
const MAX_HELLO_BYTES = 32 * 1024;

/** A connection that is read ahead of TLS, to learn whether its peer sends data or hangs up. */
class PendingConnection {
  readonly socket: Socket;
  readonly #onHello: () => void;
  readonly #timer: NodeJS.Timeout;
  #received = Buffer.alloc(0);

  constructor(socket: Socket, timeoutMs: number, onHello: () => void) {
    this.socket = socket;
    this.#onHello = onHello;
    this.#timer = setTimeout(this.#drop, timeoutMs);
    socket.on('data', this.#onData).on('end', this.#drop).on('error', this.#drop);
    socket.on('close', () => clearTimeout(this.#timer));
  }

  /** Stops reading and returns the socket, with the bytes that were read put back. */
  detach(): Socket {
    clearTimeout(this.#timer);
    this.socket.off('data', this.#onData).off('end', this.#drop).pause().unshift(this.#received);
    return this.socket;
  }

  readonly #onData = (chunk: Buffer): void => {
    // This is deferred, so that a hang-up right behind these bytes is seen first.
    if (this.#received.length === 0) setImmediate(this.#onHello);
    this.#received = Buffer.concat([this.#received, chunk]);
    if (this.#received.length > MAX_HELLO_BYTES) this.#drop();
  };

  readonly #drop = (): void => void this.socket.destroy();
}
