import { execFileSync } from 'node:child_process';
import { constants, openSync } from 'node:fs';
import { Socket } from 'node:net';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { LogOutput } from '../../src/telemetry/log.ts';
import { scratchDir } from '../support/scratch.ts';

test('lines that a pipe does not take are dropped whole, counted and reported', async () => {
  const path = join(scratchDir(), 'pipe');
  execFileSync('mkfifo', [path]);
  const fd = openSync(path, constants.O_RDWR | constants.O_NONBLOCK);
  const output = new LogOutput('info', { fd, maxBytes: 100_000 });
  for (let i = 0; i < 1000; i++) output.log.info('x'.repeat(1000));
  expect(output.droppedLines).toBeGreaterThan(890);

  let text = '';
  const reader = new Socket({ fd, writable: false }).on('data', (chunk) => (text += chunk));
  onTestFinished(() => void reader.destroy());
  await expect.poll(() => text).toContain('log lines dropped');
  const lines = text
    .trimEnd()
    .split('\n')
    .map((line) => JSON.parse(line));
  const dropped = output.droppedLines;
  expect(lines.pop()).toMatchObject({ level: 'error', lines: dropped });
  expect(lines).toHaveLength(1000 - dropped);
});
