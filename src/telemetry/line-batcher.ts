const WINDOW_MS = 1000;
/** This many lines in each window are written at once. */
const UNBATCHED_LINES = 50;
const MAX_DELAY_MS = 50;
const MAX_BATCH_LENGTH = 8192;

/**
 * Joins log lines while they come fast. Each write wakes another thread and the reader of the log,
 * which would take a few percent of a busy server's CPU.
 */
export class LineBatcher {
  readonly #write: (lines: string) => void;
  #batch = '';
  #timer: NodeJS.Timeout | undefined;
  #windowStart = 0;
  #linesInWindow = 0;

  constructor(write: (lines: string) => void) {
    this.#write = write;
  }

  write(line: string): void {
    const now = performance.now();
    if (now - this.#windowStart >= WINDOW_MS) [this.#windowStart, this.#linesInWindow] = [now, 0];
    this.#batch += line;
    const isBusy = ++this.#linesInWindow > UNBATCHED_LINES;
    if (!isBusy || this.#batch.length >= MAX_BATCH_LENGTH) this.flush();
    else this.#timer ??= setTimeout(() => this.flush(), MAX_DELAY_MS);
  }

  flush(): void {
    const batch = this.#batch;
    clearTimeout(this.#timer);
    [this.#batch, this.#timer] = ['', undefined];
    if (batch) this.#write(batch);
  }
}
