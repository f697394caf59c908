import { destination, type LevelWithSilent, type Logger, pino, stdTimeFunctions } from 'pino';
import { LineBatcher } from './line-batcher.ts';

/** This much output waits for a slow reader or a full disk. It is about 15,000 request lines. */
const MAX_WAITING_BYTES = 4 * 1024 * 1024;
const RETRY_MS = 1000;
const FLUSH_TIMEOUT_MS = 1000;

interface Options {
  fd?: number;
  maxBytes?: number;
}

/**
 * Writes JSON lines to standard output. Output that cannot be written never blocks or ends the
 * process: lines wait in a bounded buffer, and those that do not fit are dropped and counted.
 */
export class LogOutput {
  readonly log: Logger;
  readonly #stream: ReturnType<typeof destination>;
  readonly #batcher: LineBatcher;
  #dropped = 0;
  #reported = 0;
  #retry: NodeJS.Timeout | undefined;

  // Reading `process.stdout` makes a pipe non-blocking, so that no write to it can hang.
  constructor(
    level: LevelWithSilent,
    { fd = process.stdout.fd, maxBytes = MAX_WAITING_BYTES }: Options = {},
  ) {
    const stream = destination({ dest: fd, sync: false, maxLength: maxBytes });
    this.#stream = stream;
    // Pino's own listener stops logging for good on a broken pipe, which may get a new reader.
    stream.removeAllListeners('error');
    stream.on('error', () => this.#retryLater());
    stream.on('drop', (lines: string) => (this.#dropped += lines.split('\n').length - 1));
    stream.on('drain', () => this.#reportDropped());
    // At exit, pino retries a failing write without end, unless the stream has been destroyed.
    process.prependListener('exit', () => stream.destroy());

    this.#batcher = new LineBatcher((lines) => stream.write(lines));
    const formatters = { level: (label: string) => ({ level: label }) };
    const timestamp = stdTimeFunctions.isoTime;
    this.log = pino({ level, base: undefined, timestamp, formatters }, this.#batcher);
  }

  get droppedLines(): number {
    return this.#dropped;
  }

  /** Resolves once the waiting lines are written, or after a second. Call it before exiting. */
  flush(): Promise<void> {
    return new Promise((resolve) => {
      setTimeout(resolve, FLUSH_TIMEOUT_MS);
      this.#stream.once('drain', resolve);
      this.#batcher.flush();
      this.#resume();
    });
  }

  #retryLater(): void {
    if (this.#retry) return;
    this.#retry = setTimeout(() => {
      this.#retry = undefined;
      this.#resume();
    }, RETRY_MS).unref();
  }

  /** After an error, the stream writes again only when it accepts a text, and an empty one fits. */
  #resume(): void {
    this.#stream.write('');
  }

  #reportDropped(): void {
    const lines = this.#dropped - this.#reported;
    this.#reported = this.#dropped;
    if (lines > 0) this.log.error({ lines }, 'log lines dropped');
  }
}

/** Returns the logger for audit lines, which are kept at every log level but `silent`. */
export function auditLog(log: Logger): Logger {
  return log.child({}, log.level === 'silent' ? {} : { level: 'info' });
}
