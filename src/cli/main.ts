#!/usr/bin/env node
import { CommanderError } from 'commander';
import { hasCode, messageOf } from '../base/errors.ts';
import { printable } from '../base/escape.ts';
import { buildProgram } from './program.ts';

// A reader that has seen enough, as `head` does, is no failure.
process.stdout.on('error', (error: NodeJS.ErrnoException) => {
  if (error.code !== 'EPIPE') throw error;
});

function exitCodeOf(error: unknown): number {
  // Commander has said its piece.
  if (error instanceof CommanderError) return error.exitCode === 0 ? 0 : 2;
  process.stderr.write(`pilotlight: ${printable(messageOf(error))}\n`);
  return hasCode(error, 'BadSetting') ? 2 : 1;
}

let code = 0;
try {
  await buildProgram(process.env, (result) => (code = result)).parseAsync();
} catch (error) {
  code = exitCodeOf(error);
}
// Exiting at once would cut output that a pipe has not yet taken.
await Promise.all(
  [process.stdout, process.stderr].map((stream) => new Promise((done) => stream.write('', done))),
);
process.exit(code);
