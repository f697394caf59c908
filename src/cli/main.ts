#!/usr/bin/env node
import { CommanderError } from 'commander';
import { hasCode, messageOf } from '../base/errors.ts';
import { printable } from '../base/escape.ts';
import { buildProgram } from './program.ts';

// A reader that closes the pipe early, as `head` does, is not a failure.
process.stdout.on('error', (error: NodeJS.ErrnoException) => {
  if (error.code !== 'EPIPE') throw error;
});

function exitCodeOf(error: unknown): number {
  // Commander has already printed its message.
  if (error instanceof CommanderError) return error.exitCode === 0 ? 0 : 2;
  process.stderr.write(`pilotlight: ${printable(messageOf(error))}\n`);
  return hasCode(error, 'BadSetting') ? 2 : 1;
}

try {
  const program = await buildProgram(process.env, process.argv[2]);
  await program.parseAsync();
} catch (error) {
  process.exitCode = exitCodeOf(error);
}
// Exiting at once would cut output that a pipe has not yet taken.
await Promise.all(
  [process.stdout, process.stderr].map((stream) => new Promise((done) => stream.write('', done))),
);
process.exit();
