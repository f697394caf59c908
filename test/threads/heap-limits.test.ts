import { expect, it } from 'vitest';
import { heapLimitsWithin } from '../../src/threads/heap-limits.ts';

it.each([
  [0, [64]],
  [512, [256]],
  [1024, [512, 128]],
  [2048, [1024, 128, 128]],
  [Infinity, [1024, 1024, 1024]],
])('%d MiB of memory gives heaps of %j', (mebibytes, heaps) => {
  expect(heapLimitsWithin(mebibytes * 2 ** 20)).toEqual(heaps);
});
