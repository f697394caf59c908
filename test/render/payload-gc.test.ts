import { expect, it } from 'vitest';
import type { Render } from '../../src/pools/pool.ts';
import { PayloadGc } from '../../src/render/payload-gc.ts';
import { saying } from '../support/configs.ts';
import { newRenderFixture } from '../support/render-fixture.ts';

it('removes a stored payload ten minutes after the last pool left it', async () => {
  const fixture = await newRenderFixture({ 'a/x.ign': saying('old') });
  fixture.lead();
  await fixture.until('a');
  const render = fixture.pool('a').render as Render;
  fixture.write({ 'a/x.ign': saying('new') });
  await expect.poll(() => fixture.word('a')).toBe('new');
  const gc = new PayloadGc(fixture.store, fixture.log);

  await gc.sweep(0);
  await gc.sweep(599_999);
  expect(await fixture.store.payloads.list()).toContain(render.digest);
  await gc.sweep(600_000);
  expect(await fixture.store.payloads.list()).toEqual([fixture.pool('a').render?.digest]);
});
