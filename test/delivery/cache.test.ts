import { gunzipSync } from 'node:zlib';
import { expect, it } from 'vitest';
import { PayloadCache } from '../../src/delivery/cache.ts';
import type { Body } from '../../src/delivery/variants.ts';
import type { Render } from '../../src/pools/pool.ts';
import { lostPayloadHandler } from '../../src/render/lost-payload.ts';
import { configWith, filesIn, saying, wordIn } from '../support/configs.ts';
import { engine } from '../support/engine.ts';
import { newRenderFixture } from '../support/render-fixture.ts';

async function rendered(config: string, maxBytes = 2 ** 28) {
  const fixture = await newRenderFixture({ 'a/x.ign': config });
  fixture.lead();
  await fixture.until('a');
  const { store, log } = fixture;
  const options = { store, engine, maxBytes, onPayloadLost: lostPayloadHandler(store, log) };
  const cache = new PayloadCache(options);
  return { fixture, options, cache, render: fixture.pool('a').render as Render };
}

it('builds each variant once, and then returns it synchronously', async () => {
  const { cache, render } = await rendered(configWith({ '/a': 'a' }, '3.4.0'));
  const variant = { spec: '3.2.0', gzip: true } as const;
  const [first, second] = await Promise.all([
    cache.get(render, variant),
    cache.get(render, variant),
  ]);
  expect(second).toBe(first);
  expect(cache.get(render, variant)).toBe(first);
  expect(JSON.parse(`${gunzipSync((first as Body).bytes)}`).ignition.version).toBe('3.2.0');
});

it('gives a client that is new enough the stored bytes themselves', async () => {
  const { cache, render } = await rendered(saying('a'));
  expect(await cache.get(render, { spec: '3.6.0' })).toBe(await cache.get(render));
});

it('names the field that an older spec cannot express', async () => {
  const kernelArguments = { shouldExist: ['quiet'] };
  const { cache, render } = await rendered(configWith({}, '3.3.0', { kernelArguments }));
  expect(await cache.get(render, { spec: '3.2.0', gzip: true })).toEqual({
    reason: 'spec-too-old',
    detail: expect.stringContaining('kernelArguments'),
  });
});

it('reads a payload that does not fit from the store, and renders nothing', async () => {
  const { fixture, cache, render } = await rendered(saying('big'), 10);
  for (const body of [await cache.get(render), await cache.get(render)]) {
    expect(wordIn((body as Body).bytes)).toBe('big');
  }
  expect(cache.bytes).toBe(0);
  expect(fixture.attempts).toHaveLength(1);
});

it('has a lost payload rendered again', async () => {
  const { fixture, cache, render } = await rendered(saying('back'));
  await fixture.store.payloads.delete(render.digest);
  await expect(cache.get(render)).rejects.toMatchObject({ code: 'PayloadLost' });
  await fixture.until('a');
  expect(await fixture.word('a')).toBe('back');
});

it('loads a payload before it is asked for, and drops the one that it replaces', async () => {
  const { fixture, cache, render } = await rendered(saying('one'));
  void cache.preload(fixture.signal);
  await expect.poll(() => cache.bytes).toBeGreaterThan(0);
  const oneCopy = cache.bytes;
  expect(cache.get(render)).not.toBeInstanceOf(Promise);

  fixture.write({ 'a/x.ign': saying('two') });
  await expect.poll(() => fixture.word('a')).toBe('two');
  const body = (await cache.get(fixture.pool('a').render as Render)) as Body;
  expect(filesIn(body.bytes)).toEqual({ '/etc/word': 'two' });
  expect(cache.bytes).toBe(oneCopy);
});
