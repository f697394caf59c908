import { describe, expect, it } from 'vitest';
import type { PoolList } from '../../src/http/admin/schemas.ts';
import { saying } from '../support/configs.ts';
import { findPrograms } from '../support/programs.ts';
import { newSite } from '../support/site.ts';
import { type Tab, useBrowser } from './browser.ts';

const WORKER = { 'worker/a.ign': saying('hello') };

describe.skipIf(!(await findPrograms('chromium')))('the status page over time', () => {
  const newTab = useBrowser();

  /** A page whose list of pools is the test's to change, made of copies of a real pool. */
  async function withPools(count: number) {
    const server = await newSite(WORKER).serve();
    const real = await server.until('worker');
    const pools = Array.from({ length: count }, (_, index) => ({ ...real, name: `p${index}` }));
    const list: PoolList = { pools };
    const tab = await newTab(server);
    await tab.page.route('**/api/v1/pools', (route) => route.fulfill({ json: list }));
    await tab.signIn();
    return { ...tab, list };
  }

  const focused = ({ page }: Pick<Tab, 'page'>) =>
    page.evaluate(() => document.activeElement?.textContent);

  it('says when the server is away, keeps what it knew, and recovers', async () => {
    const site = newSite(WORKER);
    const server = await site.serve();
    const { page, signIn, shows, text } = await newTab(server);
    await signIn();

    await server.stop();
    await shows('.notices', /cannot be reached\. Still trying\. What follows is from \d/);
    expect(await text('.pools')).toContain('worker');
    expect(await page.title()).toContain('No answer');
    expect(await text('.headline')).toBe('No answer from the server');

    await site.serve('--admin-addr', new URL(server.urls.admin).host);
    await shows('.notices', /^$/);
  });

  it('is plainly stale within seconds of a freeze, and its ages keep counting', async () => {
    const server = await newSite(WORKER).serve();
    await server.until('worker');
    const { page, signIn, shows, text } = await newTab(server);
    await signIn();

    await page.clock.pauseAt(Date.now() + 60_000);
    // The jump may abort a request, so the paused clock is stepped until a refresh has succeeded.
    const beforeJump = await text('.top');
    await expect
      .poll(async () => {
        if ((await text('.top')) !== beforeJump && (await text('.notices')) === '') return true;
        await page.clock.runFor(250);
        return false;
      })
      .toBe(true);
    process.kill(server.child.pid ?? NaN, 'SIGSTOP');
    for (let second = 0; second < 8; second++) await page.clock.runFor(1000);
    expect(await text('.headline')).toBe('No answer from the server');
    expect(await page.locator('.pools').evaluate((one) => getComputedStyle(one).filter)).toContain(
      'grayscale',
    );
    await page.clock.fastForward(600_000);
    await shows('.top', /Updated 1\d min ago/);
    expect(await text('.pool .gist')).toMatch(/rendered 1\d min ago/);

    process.kill(server.child.pid ?? NaN, 'SIGCONT');
    await page.clock.resume();
    await shows('.headline', '1 pool ready');
  });

  it('opens a new failure, though others come first and it was closed by hand', async () => {
    const { page, list, shows } = await withPools(6);
    const button = page.getByRole('button', { name: 'p5' });
    await button.click();
    await button.click();
    for (const pool of list.pools) {
      pool.state = 'failed';
      pool.failure = { code: 'Timeout', stage: 'fetch', message: `of ${pool.name}`, advice: '' };
    }
    await shows('[data-key=p5]', 'of p5');
    await button.click();
    list.pools[0].state = 'missing';
    await shows('.headline', '1 pool missing');
    expect(await button.getAttribute('aria-expanded')).toBe('false');
  });

  it('keeps the focus on a row that leaves the first 25, and clear of a notice', async () => {
    const tab = await withPools(60);
    const { page, list, shows } = tab;
    await page.setViewportSize({ width: 1280, height: 300 });
    await page.keyboard.press('Tab');
    await page.locator('[value=p10]').focus();
    for (const pool of list.pools.slice(30)) pool.state = 'stale';
    await shows('.headline', '30 pools stale');
    expect(await focused(tab)).toBe('p10');

    const isVisible = () =>
      page.evaluate(() => {
        const { x, y } = document.activeElement?.getBoundingClientRect() ?? new DOMRect();
        return document.elementFromPoint(x + 2, y + 2) === document.activeElement;
      });
    expect(await isVisible()).toBe(true);
    await page.locator('[value=p40]').focus();
    await page.locator('[value=p40]').evaluate((button) => button.scrollIntoView());
    list.partial = true;
    await shows('.notices', 'Incomplete');
    for (const name of ['p40', 'p39', 'p38', 'p37']) {
      expect([await focused(tab), await isVisible()]).toEqual([name, true]);
      await page.keyboard.press('Shift+Tab');
    }

    list.pools.length = 1;
    await shows('.headline', '1 pool ready');
    expect(await page.evaluate(() => document.activeElement?.id)).toBe('pools');
  });

  it('says when an answer is partial, or an error', async () => {
    const { page, list, shows } = await withPools(1);
    list.partial = true;
    await shows('.notices', 'a replica did not reply');
    await page.route('**/traffic', (route) => route.fulfill({ status: 502, body: '<h1>' }));
    await shows('.notices', 'The server could not answer: status 502');
  });

  it('asks nothing while it is hidden', async () => {
    const { page, list, shows, idle, apiCalls } = await withPools(1);
    // A headless browser never hides a tab.
    const hide = (value: boolean) =>
      page.evaluate((value) => {
        Object.defineProperty(document, 'hidden', { value, configurable: true });
        document.dispatchEvent(new Event('visibilitychange'));
      }, value);
    const refreshes = () => apiCalls().filter((url) => url.endsWith('/pools')).length;

    await hide(true);
    await idle();
    const before = refreshes();
    await idle();
    await idle();
    expect(refreshes()).toBe(before);
    list.pools[0].state = 'stale';
    await hide(false);
    await shows('.headline', '1 pool stale');
  });

  it('finds one of a thousand pools by keyboard', async () => {
    const tab = await withPools(1000);
    const { page, list, shows, text } = tab;
    list.pools[999].state = 'failed';
    await shows('.pool >> nth=0', /^failed\s+p999/);
    expect(await page.locator('.pool').count()).toBe(25);

    for (let stop = 0; stop < 3; stop++) await page.keyboard.press('Tab');
    await page.keyboard.type('P77');
    expect(await page.locator('.pool').count()).toBe(11);
    list.pools[770].state = 'stale';
    await shows('.pool >> nth=0', /^stale\s+p770/);
    await page.keyboard.type('7');
    await page.keyboard.press('Tab');
    expect(await focused(tab)).toBe('p777');
    expect(await text('.pool')).toContain('Last render');
    await page.keyboard.press('Enter');
    expect(await text('.pool')).not.toContain('Last render');
  });

  it('keeps scroll, selection and focus while pools change places', async () => {
    const tab = await withPools(1000);
    const { page, list, shows } = tab;
    await page.getByRole('button', { name: 'Show all 1,000' }).click();
    const button = page.getByRole('button', { name: 'p500', exact: true });
    await button.click();
    const digest = page.locator('[data-key=p500] .details > .quiet');
    await digest.selectText();
    const place = await button.boundingBox();
    const selection = () => page.evaluate(() => String(getSelection()));

    list.pools[900].state = 'stale';
    await shows('.headline', '1 pool stale');
    expect((await button.boundingBox())?.y).toBeCloseTo(place?.y ?? NaN, -1);
    list.pools[500].state = 'failed';
    await shows('.pool >> nth=0', /^failed\s+p500/);
    expect(await selection()).toBe(await digest.innerText());

    await page.evaluate(() => getSelection()?.removeAllRanges());
    await page.locator('[value=p700]').focus();
    list.pools[700].state = 'missing';
    await shows('.pool >> nth=1', /^missing\s+p700/);
    expect(await focused(tab)).toBe('p700');
  });
});
