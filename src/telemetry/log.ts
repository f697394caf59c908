import { type LevelWithSilent, type Logger, pino } from 'pino';

/** Creates a logger that writes JSON lines to standard output. */
export function createLog(level: LevelWithSilent): Logger {
  return pino({
    level,
    base: undefined,
    timestamp: pino.stdTimeFunctions.isoTime,
    formatters: { level: (label) => ({ level: label }) },
  });
}
