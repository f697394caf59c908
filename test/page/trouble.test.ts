import { beforeAll, describe, expect, it } from 'vitest';
import { settableClock } from '../support/clock.ts';
import { configWith, saying } from '../support/configs.ts';
import { untilSuiteEnds } from '../support/lifetime.ts';
import { findPrograms } from '../support/programs.ts';
import { IGNITION_HEADERS, type ServerProcess } from '../support/server-process.ts';
import { newSite } from '../support/site.ts';
import { useBrowser } from './browser.ts';

const BROKEN = configWith({ 'not/absolute': '', 'nor/this': '' });

describe.skipIf(!(await findPrograms('chromium')))('trouble on the status page', () => {
  const newTab = useBrowser();

  it('ranks a broken pool over a stray refusal, which alone is no alarm', async () => {
    const site = newSite({ 'worker/a.ign': saying('hello') });
    const server = await site.serve();
    await server.until('worker');
    await server.fetch('wrong');
    await server.fetch('wrong', { headers: IGNITION_HEADERS });
    const { page, signIn, shows, text } = await newTab(server);
    await signIn();
    expect(await text('.headline')).toBe('1 pool ready, no node waiting\n1 unknown node refused');
    expect(await text('#stray')).toMatch(/^stray\s+token-unknown\s+1 client/);

    site.write({ 'worker/a.ign': BROKEN });
    await shows('.headline', /^1 pool stale/);
    expect(await page.title()).toBe('1 pool stale · Pilotlight');
  });

  it('shows a node that stopped asking as gone, and after a restart says since when it knows', async () => {
    const clock = settableClock();
    const site = newSite({ 'worker/a.ign': BROKEN });
    Object.assign(site.env, clock.env);
    const server = await site.serve('--hold', '0s');
    await server.until('worker', 'failed');
    await server.fetch(await server.token('worker'), { headers: IGNITION_HEADERS });
    const { page, signIn, shows, text } = await newTab(server);
    await signIn();

    site.write({ 'worker/a.ign': saying('fixed') });
    await server.until('worker');
    clock.set(31_000);
    await shows('.nodes', /gone\s+was render-failed\s+1 node.*last seen/s);
    expect(await text('.nodes')).not.toMatch(/waiting|must start with/);
    expect(await text('.headline')).toBe('1 pool ready, no node waiting');
    expect((await site.cli('nodes')).stdout).toMatch(/ gone +render-failed .*^gone: /ms);

    await server.stop();
    const next = await site.serve('--admin-addr', new URL(server.urls.admin).host);
    const { startedAt } = (await next.api('GET /nodes')).json;
    const time = await page.evaluate((at) => new Date(at).toTimeString().slice(0, 8), startedAt);
    await shows('.nodes footer', new RegExp(`known since the server started at .*${time}`));
    expect(await text('.traffic')).toContain(`Counted since the server started at ${time}`);
  });

  describe('with many nodes and pools', () => {
    const untilEnd = untilSuiteEnds();
    const names = Array.from({ length: 8 }, (_, index) => `fine-${index}`);
    let server: ServerProcess;
    let tokens: string[];

    beforeAll(async () => {
      const fine = Object.fromEntries(names.map((name) => [`${name}/a.ign`, saying('hello')]));
      server = await newSite({ ...fine, 'wrong/a.ign': BROKEN }, untilEnd).serve('--hold', '0s');
      await server.until('wrong', 'failed');
      for (const name of names) await server.until(name);
      tokens = [await server.token('fine-0'), await server.token('wrong')];
    });

    const ask = (token: string, host: number, accept = IGNITION_HEADERS.accept) =>
      server.fetch(token, {
        localAddress: `127.0.0.${host}`,
        headers: { ...IGNITION_HEADERS, accept },
      });

    it('counts every reason of 70 waiting nodes', async () => {
      const { page, signIn, text } = await newTab(server);
      const tooOld = 'application/vnd.coreos.ignition+json;version=2.2.0';
      await Promise.all([2, 3, 4].map((host) => ask(tokens[0], host, tooOld)));
      await Promise.all(Array.from({ length: 67 }, (_, index) => ask(tokens[1], index + 10)));
      await signIn();
      expect(await text('.headline')).toContain('70 nodes waiting');
      expect(await page.locator('.nodes .gist').allInnerTexts()).toEqual([
        'waiting\nrender-failed\n67 nodes',
        'waiting\nspec-too-old\n3 nodes',
      ]);
      expect(await text('#waiting')).toContain('lists 57 more');
    });

    it('has trouble one tap away on a phone, with controls that a finger can hit', async () => {
      const phone = { viewport: { width: 360, height: 640 }, hasTouch: true };
      const { page, signIn, overflows } = await newTab(server, phone);
      await ask(tokens[1], 10);
      await signIn();
      const top = async () => (await page.locator('#waiting').boundingBox())?.y ?? NaN;
      expect(await top()).toBeGreaterThan(640);
      await page.getByRole('link', { name: /nodes? waiting/ }).tap();
      await expect.poll(top).toBeLessThan(500);

      const sides = await page
        .locator('a, button, input')
        .evaluateAll((all) =>
          all.flatMap((one) => [
            one.clientLeft * 2 + one.clientWidth,
            one.getBoundingClientRect().height,
          ]),
        );
      expect(Math.min(...sides)).toBeGreaterThanOrEqual(44);
      expect(await overflows()).toBe(false);
    });

    it('lists the errors of a failure apart, says when it is retried, and finds it', async () => {
      const { page, signIn, text } = await newTab(server);
      await signIn();
      expect(await page.locator('.failure .message li').allInnerTexts()).toEqual([
        expect.stringMatching(/^a\.ign.*files\[0\][^;]*$/),
        expect.stringMatching(/^a\.ign.*files\[1\][^;]*$/),
      ]);
      expect(await text('.failure')).toMatch(/at merge · .* ago \(.*\d\d:\d\d:\d\d\)/);
      expect(await text('.retry')).toMatch(/edit .* at once.* next try is in .*\d\d:\d\d:\d\d\)/);

      for (const filter of ['fail', 'invalidconfig', 'files[1] WRONG']) {
        await page.getByRole('searchbox').fill(filter);
        expect(await page.locator('.pool h3').allInnerTexts()).toEqual(['wrong']);
      }
    });
  });
});
