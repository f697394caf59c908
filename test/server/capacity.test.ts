import { expect, it } from 'vitest';
import { connectionsWithin } from '../../src/server/capacity.ts';

const MIB = 2 ** 20;

it.each([
  ['plenty', 8192 * MIB, 1_000_000, 10_000],
  ['little memory', 256 * MIB, 1_000_000, 1310],
  ['few open files', 8192 * MIB, 4096, 3072],
  ['very few open files', 8192 * MIB, 1024, 256],
])('sizes the limit on connections for %s', (_name, memoryBytes, openFiles, expected) => {
  expect(connectionsWithin({ memoryBytes, openFiles })).toBe(expected);
});
