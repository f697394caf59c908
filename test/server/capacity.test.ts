import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { expect, it } from 'vitest';
import { connectionsWithin, usableMemory } from '../../src/server/capacity.ts';

const MIB = 2 ** 20;

it.each([
  ['plenty', 8192 * MIB, 1_000_000, 10_000],
  ['little memory', 256 * MIB, 1_000_000, 1310],
  ['few open files', 8192 * MIB, 4096, 3072],
  ['very few open files', 8192 * MIB, 1024, 256],
])('sizes the limit on connections for %s', (_name, memoryBytes, openFiles, expected) => {
  expect(connectionsWithin({ memoryBytes, openFiles })).toBe(expected);
});

it('the usable memory is within what ulimit -v leaves', () => {
  const limit = (bytes: number | string) =>
    execFileSync('prlimit', ['--pid', `${process.pid}`, `--as=${bytes}:`]);
  const mapped = parseInt(readFileSync('/proc/self/status', 'utf8').split('VmSize:')[1]) * 1024;
  limit(mapped + 2 ** 30);
  try {
    expect(usableMemory()).toBeGreaterThan(0);
    expect(usableMemory()).toBeLessThan(2 ** 29);
  } finally {
    limit('unlimited');
  }
});
