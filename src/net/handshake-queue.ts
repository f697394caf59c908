import type { Server, Socket } from 'node:net';

/** Enough to keep a core busy, at any round-trip time that nodes are likely to have. */
const TURNS = 512;
/** A slow peer goes on after this, but no longer keeps another waiting. */
const TURN_MS = 2000;
/** Handshakes in one round of the event loop, which probes and other requests must wait out. */
const AT_A_TIME = 8;

type Begin = (socket: Socket) => void;

/**
 * Where connections wait for their TLS handshake, since that is when they begin to take memory.
 * A burst is let in a few hundred at a time, and only peers that have spoken and not hung up:
 * a server that is short of CPU would otherwise spend it all on clients that have given up.
 */
export class HandshakeQueue {
  readonly #begin: Begin;
  /** Addresses take turns, and of each the newest goes first, so that a flood buries only itself. */
  readonly #waiting = new Map<string | undefined, Arrival[]>();
  readonly #turns = new Map<Socket, NodeJS.Timeout>();
  #admitting = false;

  /** Takes over the `connection` listeners that the server has now, which begin the handshake. */
  constructor(server: Server, timeoutMs: number) {
    const listeners = server.listeners('connection') as Begin[];
    this.#begin = (socket) => listeners.forEach((listener) => listener.call(server, socket));
    server.removeAllListeners('connection').on('connection', (socket: Socket) => {
      const arrival = new Arrival(socket, timeoutMs, () => this.#enqueue(arrival));
      socket.on('close', () => this.endTurn(socket));
    });
  }

  /** Lets the next one in. Safe to repeat. */
  endTurn(socket: Socket): void {
    clearTimeout(this.#turns.get(socket));
    if (this.#turns.delete(socket)) this.#admitSoon();
  }

  #enqueue(arrival: Arrival): void {
    const address = arrival.socket.remoteAddress;
    const line = this.#waiting.get(address) ?? [];
    // Those that have timed out are at the front, which a lasting flood never reaches.
    while (line[0]?.socket.destroyed) line.shift();
    line.push(arrival);
    this.#waiting.set(address, line);
    this.#admitSoon();
  }

  #admitSoon(): void {
    if (this.#admitting || this.#waiting.size === 0 || this.#turns.size >= TURNS) return;
    this.#admitting = true;
    setImmediate(() => {
      this.#admitting = false;
      this.#admit(Math.min(this.#turns.size + AT_A_TIME, TURNS));
      this.#admitSoon();
    });
  }

  #admit(upToTurns: number): void {
    for (const [address, line] of this.#waiting) {
      if (this.#turns.size >= upToTurns) return;
      const arrival = line.pop();
      this.#waiting.delete(address);
      if (line.length > 0) this.#waiting.set(address, line);
      if (!arrival || arrival.socket.destroyed) continue;
      const socket = arrival.handOver();
      this.#turns.set(
        socket,
        setTimeout(() => this.endTurn(socket), TURN_MS),
      );
      this.#begin(socket);
    }
  }
}

/** More than any client says before it hears from the server. */
const MAX_HELLO_BYTES = 32 * 1024;

/** A connection that is read ahead of TLS, to learn whether its peer speaks or hangs up. */
class Arrival {
  readonly socket: Socket;
  readonly #onSpoken: () => void;
  readonly #timer: NodeJS.Timeout;
  #heard = Buffer.alloc(0);

  constructor(socket: Socket, timeoutMs: number, onSpoken: () => void) {
    this.socket = socket;
    this.#onSpoken = onSpoken;
    this.#timer = setTimeout(this.#drop, timeoutMs);
    socket.on('data', this.#hear).on('end', this.#drop).on('error', this.#drop);
    socket.on('close', () => clearTimeout(this.#timer));
  }

  /** Gives the socket, with what was read put back. */
  handOver(): Socket {
    clearTimeout(this.#timer);
    this.socket.off('data', this.#hear).off('end', this.#drop).pause().unshift(this.#heard);
    return this.socket;
  }

  readonly #hear = (chunk: Buffer): void => {
    // Not at once: a hang-up that followed these bytes is read in the event loop's next round.
    if (this.#heard.length === 0) setImmediate(this.#onSpoken);
    this.#heard = Buffer.concat([this.#heard, chunk]);
    if (this.#heard.length > MAX_HELLO_BYTES) this.#drop();
  };

  readonly #drop = (): void => void this.socket.destroy();
}
