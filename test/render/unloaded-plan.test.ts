import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { saying } from '../support/configs.ts';
import { newRenderFixture } from '../support/render-fixture.ts';

const large = (word: string) => saying(word) + ' '.repeat(40_000);

it('keeps no files of a large pool in memory, and renders it and its changes', async () => {
  const fixture = await newRenderFixture({ 'a/x.ign': large('one') });
  expect({ ...fixture.pool('a').source }).toEqual({ kind: 'unloaded', key: expect.any(String) });
  fixture.lead();
  await fixture.until('a');
  expect(await fixture.word('a')).toBe('one');
  fixture.write({ 'a/x.ign': large('two') });
  await expect.poll(() => fixture.word('a')).toBe('two');
});

it('renders only files that have the planned key, from any pool that has them', async () => {
  const same = large('one');
  const fixture = await newRenderFixture({ 'a/x.ign': same, 'b/x.ign': same, 'c/x.ign': same });
  fixture.write({ 'a/x.ign': large('two') });
  rmSync(join(fixture.pools, 'b'), { recursive: true });
  fixture.lead();
  await fixture.until('c');
  expect(await fixture.word('c')).toBe('one');
  expect(fixture.attempts).not.toContain('failed');
});
