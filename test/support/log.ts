import { pino } from 'pino';

export type LogLine = { level: number; msg: string } & Record<string, unknown>;

/** A real logger whose lines can be read back. */
export function captureLog() {
  const lines: LogLine[] = [];
  const log = pino({ level: 'debug' }, { write: (line) => void lines.push(JSON.parse(line)) });
  return { log, lines };
}
