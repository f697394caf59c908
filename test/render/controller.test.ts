import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { RenderError } from '../../src/render/renderer.ts';
import { saying } from '../support/configs.ts';
import { newRenderFixture, scripted } from '../support/render-fixture.ts';

it('renders once for pools with equal inputs, and not again in a new term', async () => {
  const fixture = await newRenderFixture({ 'a/x.ign': saying('same'), 'b/x.ign': saying('same') });
  const first = fixture.lead();
  await fixture.until('a');
  await fixture.until('b');
  await first.stop();

  fixture.lead();
  fixture.write({ 'c/x.ign': saying('same') });
  await fixture.until('c');
  expect(fixture.attempts).toEqual(['rendered']);
  expect(await fixture.store.payloads.list()).toHaveLength(1);
});

it('keeps the last good payload through a broken edit, and undoes it with no render', async () => {
  const fixture = await newRenderFixture({ 'a/x.ign': saying('good') });
  fixture.lead();
  await fixture.until('a');

  fixture.write({ 'a/x.ign': '{"ignition":' });
  await expect.poll(() => fixture.pool('a').failure?.code).toBe('InvalidConfig');
  expect(fixture.stateOf('a')).toBe('stale');
  expect(await fixture.word('a')).toBe('good');

  fixture.write({ 'a/x.ign': saying('good') });
  await expect.poll(() => fixture.pool('a').failure).toBeUndefined();
  expect(fixture.stateOf('a')).toBe('ready');
  expect(fixture.attempts).toEqual(['rendered', 'failed']);
});

it('goes back to an earlier input with no render, unless its payload is gone', async () => {
  const fixture = await newRenderFixture({ 'a/x.ign': saying('one') });
  const edit = async (word: string) => {
    fixture.write({ 'a/x.ign': saying(word) });
    await expect.poll(() => fixture.word('a')).toBe(word);
    return fixture.pool('a').render?.digest ?? '';
  };
  fixture.lead();
  await edit('one');
  const two = await edit('two');
  await edit('one');
  expect(fixture.attempts).toHaveLength(2);

  await fixture.store.payloads.delete(two);
  await edit('two');
  expect(fixture.attempts).toHaveLength(3);
});

it('never lets a late result overwrite a newer one', async () => {
  const fixture = await newRenderFixture({ 'a/pool.yaml': scripted('no-abort') });
  fixture.lead();
  const late = await fixture.render(0);
  fixture.write({ 'a/pool.yaml': scripted('newer') });
  (await fixture.render(1)).finish();
  await fixture.until('a');

  late.finish();
  await expect.poll(() => fixture.attempts).toEqual(['rendered', 'cancelled']);
  expect(await fixture.word('a')).toBe('newer');
});

it('holds renders to the cap, which merges bypass', async () => {
  const names = ['a', 'b', 'c'];
  const fixture = await newRenderFixture(
    Object.fromEntries(names.map((name) => [`${name}/pool.yaml`, scripted(name)])),
  );
  const { leader } = fixture.lead({ concurrency: 2 });
  await fixture.render(1);
  fixture.write({ 'quick/x.ign': saying('quick') });
  await fixture.until('quick');
  expect(fixture.renders).toHaveLength(2);
  expect(names.filter((name) => leader.renderController?.progress(name)?.queued)).toHaveLength(1);
  expect(leader.renderController?.queueDepth).toBe(1);

  fixture.renders[0].finish();
  expect((await fixture.render(2)).signal.aborted).toBe(false);
});

it('aborts a hung render when the last pool that wants it goes', async () => {
  const fixture = await newRenderFixture({
    'a/pool.yaml': scripted('x'),
    'b/pool.yaml': scripted('x'),
  });
  fixture.lead();
  const { signal } = await fixture.render(0);

  rmSync(join(fixture.pools, 'a'), { recursive: true });
  await fixture.until('a', 'missing');
  expect(signal.aborted).toBe(false);

  rmSync(join(fixture.pools, 'b'), { recursive: true });
  await expect.poll(() => signal.aborted).toBe(true);
});

it('fails at the deadline with the stage, and then tries again', async () => {
  const fixture = await newRenderFixture({ 'a/pool.yaml': scripted('x') });
  fixture.lead({ timeoutMs: 50 });
  await fixture.until('a', 'failed');
  expect(fixture.pool('a').failure).toMatchObject({
    code: 'Timeout',
    stage: 'wait',
    message: expect.stringMatching(/^not done within 50ms .* in stage wait: for the test$/),
  });
  expect((await fixture.render(1)).input).toBe('x');
});

it.each(['', '<html>Sign in</html>', '{"ignition":{"version":"3.2.0"', '{}'])(
  'stores no payload for the output %j',
  async (output) => {
    const fixture = await newRenderFixture({ 'a/pool.yaml': scripted('x') });
    fixture.lead();
    (await fixture.render(0)).finish(output);
    await fixture.until('a', 'failed');
    expect(fixture.pool('a').failure).toMatchObject({ code: 'InvalidPayload', stage: 'validate' });
    expect(await fixture.store.payloads.list()).toEqual([]);
  },
);

it('logs each attempt of a repeating failure, but stores it once', async () => {
  const sameCause = { fingerprint: 'no answer' };
  const fixture = await newRenderFixture({ 'a/pool.yaml': scripted('x') });
  fixture.lead();
  (await fixture.render(0)).fail(
    new RenderError('Unreachable', 'no answer after 900ms', sameCause),
  );
  await fixture.until('a', 'failed');
  const reported = fixture.pool('a');

  (await fixture.render(1)).fail(new RenderError('Unreachable', 'no answer after 1m2s', sameCause));
  const third = await fixture.render(2);
  expect(fixture.pool('a')).toBe(reported);
  expect(fixture.lines.filter(({ msg }) => msg === 'render failed')).toHaveLength(2);

  third.finish();
  await fixture.until('a');
  expect(fixture.pool('a').failure).toBeUndefined();
});

it('answers a request for a render only with one that began after it', async () => {
  const fixture = await newRenderFixture({ 'a/pool.yaml': scripted('x') });
  fixture.lead();
  const early = await fixture.render(0);
  await fixture.store.pools.update('a', () => ({ renderRequest: 'please' }));
  early.finish(saying('early'));

  const later = await fixture.render(1);
  expect(fixture.stateOf('a')).not.toBe('ready');
  later.finish(saying('later'));
  await fixture.until('a');
  expect(await fixture.word('a')).toBe('later');
});

it('refreshes by the clock, and writes only what has changed', async () => {
  const fixture = await newRenderFixture({ 'a/pool.yaml': scripted('x', 'refreshEvery: 1s') });
  fixture.lead();
  (await fixture.render(0)).finish();
  await fixture.until('a');
  const first = fixture.pool('a');

  (await fixture.render(1)).finish();
  const third = await fixture.render(2);
  expect(fixture.pool('a')).toBe(first);
  third.finish(saying('changed'));
  await expect.poll(() => fixture.word('a')).toBe('changed');
});

it('keeps a good render that the store refused, and stores it later', async () => {
  const fixture = await newRenderFixture({ 'a/pool.yaml': scripted('x') });
  const payloads = join(fixture.state, 'payloads');
  writeFileSync(payloads, 'not a folder');
  fixture.lead();
  (await fixture.render(0)).finish();
  await expect.poll(() => fixture.pool('a').failure?.stage).toBe('store');

  rmSync(payloads);
  await fixture.until('a');
  expect(fixture.renders).toHaveLength(1);
});

it("leaves an earlier server's failure in place until it has tried for itself", async () => {
  const fixture = await newRenderFixture({ 'a/pool.yaml': scripted('x') });
  const first = fixture.lead();
  (await fixture.render(0)).fail(new RenderError('InvalidConfig', 'no good', { permanent: true }));
  await fixture.until('a', 'failed');
  await first.stop();

  fixture.lead();
  const retry = await fixture.render(1);
  expect(fixture.stateOf('a')).toBe('failed');
  retry.finish();
  await fixture.until('a');
});

it('serves neither of two pools that share a token, and says why', async () => {
  const fixture = await newRenderFixture({ 'a/x.ign': saying('a'), 'b/x.ign': saying('b') });
  await fixture.store.pools.update('b', () => ({ keyring: fixture.pool('a').keyring }));
  fixture.lead();
  await fixture.until('a', 'failed');
  expect(fixture.pool('a').failure?.message).toContain('pool b has the same token');

  await fixture.store.pools.update('b', () => ({ keyring: { previous: [] } }));
  await fixture.until('a');
  await fixture.until('b');
});
