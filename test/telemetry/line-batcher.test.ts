import { expect, test } from 'vitest';
import { LineBatcher } from '../../src/telemetry/line-batcher.ts';

test('a few lines are written at once, and many in batches that lose none', async () => {
  const writes: string[] = [];
  const batcher = new LineBatcher((text) => writes.push(text));
  const lines = Array.from({ length: 5000 }, (_, index) => `line ${index}\n`);
  for (const line of lines.slice(0, 10)) batcher.write(line);
  expect(writes).toEqual(lines.slice(0, 10));

  for (const line of lines.slice(10)) batcher.write(line);
  await expect.poll(() => writes.join('')).toBe(lines.join(''));
  expect(writes.length).toBeLessThan(lines.length / 10);
});
