import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { RenderError } from '../../src/render/renderer.ts';
import { saying } from '../support/configs.ts';
import { newRenderFixture, scripted } from '../support/render-fixture.ts';

it('renders once for pools with equal inputs, and not again in a new term', async () => {
  const shop = await newRenderFixture({ 'a/x.ign': saying('same'), 'b/x.ign': saying('same') });
  const first = shop.lead();
  await shop.until('a');
  await shop.until('b');
  await first.stop();

  shop.lead();
  shop.write({ 'c/x.ign': saying('same') });
  await shop.until('c');
  expect(shop.attempts).toEqual(['rendered']);
  expect(await shop.store.payloads.list()).toHaveLength(1);
});

it('keeps the last good payload through a broken edit, and undoes it with no render', async () => {
  const shop = await newRenderFixture({ 'a/x.ign': saying('good') });
  shop.lead();
  await shop.until('a');

  shop.write({ 'a/x.ign': '{"ignition":' });
  await expect.poll(() => shop.pool('a').failure?.code).toBe('InvalidConfig');
  expect(shop.stateOf('a')).toBe('stale');
  expect(await shop.word('a')).toBe('good');

  shop.write({ 'a/x.ign': saying('good') });
  await expect.poll(() => shop.pool('a').failure).toBeUndefined();
  expect(shop.stateOf('a')).toBe('ready');
  expect(shop.attempts).toEqual(['rendered', 'failed']);
});

it('goes back to an earlier input with no render, unless its payload is gone', async () => {
  const shop = await newRenderFixture({ 'a/x.ign': saying('one') });
  const edit = async (word: string) => {
    shop.write({ 'a/x.ign': saying(word) });
    await expect.poll(() => shop.word('a')).toBe(word);
    return shop.pool('a').render?.digest ?? '';
  };
  shop.lead();
  await edit('one');
  const two = await edit('two');
  await edit('one');
  expect(shop.attempts).toHaveLength(2);

  await shop.store.payloads.delete(two);
  await edit('two');
  expect(shop.attempts).toHaveLength(3);
});

it('never lets a late result overwrite a newer one', async () => {
  const shop = await newRenderFixture({ 'a/pool.yaml': scripted('deaf') });
  shop.lead();
  const late = await shop.render(0);
  shop.write({ 'a/pool.yaml': scripted('newer') });
  (await shop.render(1)).finish();
  await shop.until('a');

  late.finish();
  await expect.poll(() => shop.attempts).toEqual(['rendered', 'cancelled']);
  expect(await shop.word('a')).toBe('newer');
});

it('holds renders to the cap, while merges go past them', async () => {
  const names = ['a', 'b', 'c'];
  const shop = await newRenderFixture(
    Object.fromEntries(names.map((name) => [`${name}/pool.yaml`, scripted(name)])),
  );
  const { leader } = shop.lead({ concurrency: 2 });
  await shop.render(1);
  shop.write({ 'quick/x.ign': saying('quick') });
  await shop.until('quick');
  expect(shop.renders).toHaveLength(2);
  expect(names.filter((name) => leader.renderController?.progress(name)?.queued)).toHaveLength(1);
  expect(leader.renderController?.queueDepth).toBe(1);

  shop.renders[0].finish();
  expect((await shop.render(2)).signal.aborted).toBe(false);
});

it('aborts a hung render when the last pool that wants it goes', async () => {
  const shop = await newRenderFixture({
    'a/pool.yaml': scripted('x'),
    'b/pool.yaml': scripted('x'),
  });
  shop.lead();
  const { signal } = await shop.render(0);

  rmSync(join(shop.pools, 'a'), { recursive: true });
  await shop.until('a', 'missing');
  expect(signal.aborted).toBe(false);

  rmSync(join(shop.pools, 'b'), { recursive: true });
  await expect.poll(() => signal.aborted).toBe(true);
});

it('fails at the deadline with the stage, and then tries again', async () => {
  const shop = await newRenderFixture({ 'a/pool.yaml': scripted('x') });
  shop.lead({ timeoutMs: 50 });
  await shop.until('a', 'failed');
  expect(shop.pool('a').failure).toMatchObject({
    code: 'Timeout',
    stage: 'wait',
    message: expect.stringMatching(/^not done within 50ms .* in stage wait: for the test$/),
  });
  expect((await shop.render(1)).input).toBe('x');
});

it.each(['', '<html>Sign in</html>', '{"ignition":{"version":"3.2.0"', '{}'])(
  'stores no payload for the output %j',
  async (output) => {
    const shop = await newRenderFixture({ 'a/pool.yaml': scripted('x') });
    shop.lead();
    (await shop.render(0)).finish(output);
    await shop.until('a', 'failed');
    expect(shop.pool('a').failure).toMatchObject({ code: 'InvalidPayload', stage: 'validate' });
    expect(await shop.store.payloads.list()).toEqual([]);
  },
);

it('logs each attempt of a repeating failure, but stores it once', async () => {
  const shop = await newRenderFixture({ 'a/pool.yaml': scripted('x') });
  shop.lead();
  (await shop.render(0)).fail(new RenderError('Unreachable', 'no answer after 900ms'));
  await shop.until('a', 'failed');
  const reported = shop.pool('a');

  (await shop.render(1)).fail(new RenderError('Unreachable', 'no answer after 1m2s'));
  const third = await shop.render(2);
  expect(shop.pool('a')).toBe(reported);
  expect(shop.lines.filter(({ msg }) => msg === 'render failed')).toHaveLength(2);

  third.finish();
  await shop.until('a');
  expect(shop.pool('a').failure).toBeUndefined();
});

it('answers a request for a render only with one that began after it', async () => {
  const shop = await newRenderFixture({ 'a/pool.yaml': scripted('x') });
  shop.lead();
  const early = await shop.render(0);
  await shop.store.pools.update('a', () => ({ renderRequest: 'please' }));
  early.finish(saying('early'));

  const later = await shop.render(1);
  expect(shop.stateOf('a')).not.toBe('ready');
  later.finish(saying('later'));
  await shop.until('a');
  expect(await shop.word('a')).toBe('later');
});

it('refreshes by the clock, and writes only what has changed', async () => {
  const shop = await newRenderFixture({ 'a/pool.yaml': scripted('x', 'refreshEvery: 1s') });
  shop.lead();
  (await shop.render(0)).finish();
  await shop.until('a');
  const first = shop.pool('a');

  (await shop.render(1)).finish();
  const third = await shop.render(2);
  expect(shop.pool('a')).toBe(first);
  third.finish(saying('changed'));
  await expect.poll(() => shop.word('a')).toBe('changed');
});

it('keeps a good render that the store refused, and stores it later', async () => {
  const shop = await newRenderFixture({ 'a/pool.yaml': scripted('x') });
  const payloads = join(shop.state, 'payloads');
  writeFileSync(payloads, 'not a folder');
  shop.lead();
  (await shop.render(0)).finish();
  await expect.poll(() => shop.pool('a').failure?.stage).toBe('store');

  rmSync(payloads);
  await shop.until('a');
  expect(shop.renders).toHaveLength(1);
});

it("leaves an earlier server's failure in place until it has a verdict of its own", async () => {
  const shop = await newRenderFixture({ 'a/pool.yaml': scripted('x') });
  const first = shop.lead();
  (await shop.render(0)).fail(new RenderError('InvalidConfig', 'no good', { permanent: true }));
  await shop.until('a', 'failed');
  await first.stop();

  shop.lead();
  const retry = await shop.render(1);
  expect(shop.stateOf('a')).toBe('failed');
  retry.finish();
  await shop.until('a');
});

it('serves neither of two pools that share a token, and says why', async () => {
  const shop = await newRenderFixture({ 'a/x.ign': saying('a'), 'b/x.ign': saying('b') });
  await shop.store.pools.update('b', () => ({ keyring: shop.pool('a').keyring }));
  shop.lead();
  await shop.until('a', 'failed');
  expect(shop.pool('a').failure?.message).toContain('pool b has the same token');

  await shop.store.pools.update('b', () => ({ keyring: { previous: [] } }));
  await shop.until('a');
  await shop.until('b');
});
