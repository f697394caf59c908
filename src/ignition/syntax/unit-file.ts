const MAX_LINE_BYTES = 2048;
const BUFFER_BYTES = 4096;
const SPACE = /^\p{White_Space}/u;
const BLANK = /^\p{White_Space}*$/u;

export interface UnitFile {
  /** Why Ignition refuses the text, with the line within it. */
  problem?: string;
  /** Whether an `[Install]` section sets anything, without which enabling does nothing. */
  installs: boolean;
}

/** Reads a systemd unit or drop-in by the rules of Ignition's parser, not those of systemd. */
export function readUnitFile(text: string): UnitFile {
  const reader = new UnitReader(text);
  try {
    return { installs: readSections(reader) };
  } catch (error) {
    if (!(error instanceof UnitSyntaxError)) throw error;
    return { problem: `its line ${reader.line} ${error.message}`, installs: false };
  }
}

class UnitSyntaxError extends Error {}

function readSections(reader: UnitReader): boolean {
  let section: string | undefined;
  let installs = false;
  for (let next = reader.peek(); next !== undefined; next = reader.peek()) {
    if (next === '[') {
      reader.skip(next);
      section = readHeading(reader);
    } else if (next === '#' || next === ';') {
      reader.skip(next);
      reader.checkLength();
      while (/\\ ?$/.test(reader.restOfLine()));
    } else if (section === undefined || SPACE.test(next)) reader.skip(next);
    else {
      readSetting(reader);
      installs ||= section === 'Install';
    }
    reader.checkLength();
  }
  return installs;
}

function readHeading(reader: UnitReader): string {
  reader.checkLength();
  const heading = reader.through(']');
  if (!heading.endsWith(']')) throw new UnitSyntaxError('ends inside a [Section] heading');
  reader.checkLength();
  if (!BLANK.test(reader.restOfLine()))
    throw new UnitSyntaxError('has text after a [Section] heading');
  return heading.slice(0, -1);
}

function readSetting(reader: UnitReader): void {
  reader.checkLength();
  for (let next = ''; next !== '=';) {
    next = reader.peek() ?? '\n';
    reader.skip(next);
    if (next === '\n' || next === '\r') {
      throw new UnitSyntaxError('is not Key=value, a [Section] or a comment');
    }
  }
  do reader.checkLength();
  while (reader.restOfLine().endsWith('\\'));
}

/**
 * Ignition notices a long line only if enough of it is in its read buffer, so some long lines pass.
 * This reader tracks where that buffer ends, in order to accept the same files.
 */
class UnitReader {
  readonly #bytes: Buffer;
  #at = 0;
  #buffered = 0;
  #nextBreak = -1;

  constructor(text: string) {
    this.#bytes = Buffer.from(text);
  }

  /** The line of the last byte read. */
  get line(): number {
    const before = this.#bytes.subarray(0, Math.max(0, this.#at - 1));
    return before.reduce((line, byte) => line + Number(byte === 10), 1);
  }

  peek(): string | undefined {
    const first = this.#bytes[this.#at];
    if (first === undefined) return undefined;
    const size = 1 + Number(first >= 0xc0) + Number(first >= 0xe0) + Number(first >= 0xf0);
    if (this.#at + size > this.#buffered) this.#fill();
    if (size === 1) return String.fromCharCode(first);
    return this.#bytes.toString('utf8', this.#at, this.#at + size);
  }

  skip(character: string): void {
    this.#at += character < '\x80' ? 1 : Buffer.byteLength(character);
  }

  /** Reads up to and including `delimiter`, or to the end of the text. */
  through(delimiter: string): string {
    const start = this.#at;
    const end = this.#bytes.indexOf(delimiter.charCodeAt(0), start) + 1 || this.#bytes.length;
    while (this.#buffered < end) {
      if (this.#buffered - this.#at >= BUFFER_BYTES) this.#at = this.#buffered;
      this.#fill();
    }
    this.#at = end;
    return this.#bytes.toString('utf8', start, end);
  }

  /** The CR of a CRLF is kept, so a backslash before it does not continue the line. */
  restOfLine(): string {
    return this.through('\n').replace(/\n?\r?$/, '');
  }

  checkLength(): void {
    if (this.#buffered - this.#at < MAX_LINE_BYTES) return;
    if (this.#nextBreak < this.#at) {
      const ahead = this.#bytes.subarray(this.#at, this.#at + MAX_LINE_BYTES);
      const distance = ahead.findIndex((byte) => byte === 10 || byte === 13);
      this.#nextBreak = this.#at + distance;
      if (distance >= 0) return;
      this.#at++;
      throw new UnitSyntaxError(`is longer than ${MAX_LINE_BYTES} bytes`);
    }
  }

  #fill(): void {
    this.#buffered = Math.min(this.#bytes.length, this.#at + BUFFER_BYTES);
  }
}
