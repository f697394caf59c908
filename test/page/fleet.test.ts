import { describe, expect, it } from 'vitest';
import { checkIn, fetchCredential } from '../e2e/check-in/node.ts';
import { HOUR_MS, settableClock } from '../support/clock.ts';
import { configWith, saying } from '../support/configs.ts';
import { call } from '../support/http.ts';
import { findPrograms } from '../support/programs.ts';
import type { ServerProcess } from '../support/server-process.ts';
import { newSite } from '../support/site.ts';
import { useBrowser } from './browser.ts';

function inventory(count: number): string {
  const rows = Array.from(
    { length: count },
    (_, index) => `w-${index},worker,${index === 2 ? '52:54:00:00:00:02' : ''}\n`,
  );
  return `name,pool,mac\n${rows.join('')}`;
}

async function fetchAs(server: ServerProcess, machine: string): Promise<string> {
  const { token } = (await server.api(`POST /machines/${machine}/tokens`, {})).json;
  return fetchCredential(server, token);
}

describe.skipIf(!(await findPrograms('chromium')))('a fleet on the status page', () => {
  const newTab = useBrowser();

  async function start(machines: number, settings: string) {
    const clock = settableClock();
    const site = newSite({
      'machines.csv': inventory(machines),
      'worker/a.ign': configWith({ '/etc/motd': 'one', '/etc/old': '' }),
      'worker/boot.ipxe.tpl': '#!ipxe\nkernel k ignition.config.url={{.userDataUrl}}\n',
      'worker/pool.yaml': settings,
    });
    Object.assign(site.env, clock.env);
    const server = await site.serve('--boot-addr', '127.0.0.1:0');
    await server.until('worker');
    return { site, server, clock, ...(await newTab(server)) };
  }

  it('counts a thousand machines by state, and puts those in trouble first', async () => {
    const { site, server, clock, page, signIn, shows, text } = await start(1000, 'checkIn: true\n');
    await checkIn(server, await fetchAs(server, 'w-500'));
    await fetchAs(server, 'w-999');
    await fetchCredential(server, await server.token('worker'));
    clock.set(HOUR_MS);
    await signIn();
    await shows('.headline', /^1 machine overdue\n1 node overdue$/);
    expect(await text('.states')).toBe('1 overdue\n998 new\n1 booted');
    expect(await page.locator('.machine').count()).toBe(12);
    expect(await text('.machine >> nth=0')).toMatch(/^overdue\s+w-999\s+worker\s+revision 1.*due/s);

    const listed = () => page.locator('.machine h3').allInnerTexts();
    await page.getByRole('button', { name: '1 booted' }).click();
    expect(await listed()).toEqual(['w-500']);
    await page.getByRole('link', { name: '1 machine overdue' }).click();
    expect(await listed()).toContain('w-999');
    await page.getByRole('searchbox').fill('W-77');
    expect(await listed()).toHaveLength(11);
    await page.getByRole('searchbox').fill('');
    await page.getByRole('button', { name: 'Show all 1,000' }).click();
    expect(await page.locator('.machine').count()).toBe(1000);

    expect((await server.api('POST /machines/w-2/allow', {})).status).toBeLessThan(300);
    await call(`${server.bootUrl}/ipxe?mac=52:54:00:00:00:99`);
    site.write({ 'worker/a.ign': saying('two'), 'machines.csv': 'name\nw-1\n' });
    await shows('.states', '2 outdated');
    await shows('.machines .errors', /not in force.*pool/s);
    expect(await text('.headline')).toContain('in the inventory');
    expect(await text('.unknown')).toContain('52:54:00:00:00:99');
    expect(await text('[data-key=w-2]')).toMatch(/^allowed.*window closes in \d h/s);
  });

  it('follows a change from candidate to rollback, and never asks for contents', async () => {
    const fleet = await start(3, 'checkIn: true\npublish: booted\n');
    const { site, server, clock, page, signIn, shows, text, apiCalls } = fleet;
    site.write({ 'worker/a.ign': configWith({ '/etc/motd': 'two', '/etc/<b>new': '' }) });
    await expect.poll(() => server.pool('worker')).toHaveProperty('candidate', 2);
    await signIn();
    expect(await text('.headline')).toBe('1 pool ready, no node waiting\n1 candidate waiting');
    expect(await text('.pool .gist')).toContain('candidate 2 waiting');
    await shows('.history', /candidate\s+revision 2.*Affects 3 of 3.*serving\s+revision 1/s);
    expect((await page.locator('.changes li').allInnerTexts()).sort()).toEqual([
      'added file /etc/<b>new',
      expect.stringMatching(/^changed file \/etc\/motd contents/),
      'removed file /etc/old',
    ]);

    await server.api('POST /pools/worker/try', { machines: ['w-1'] });
    await fetchAs(server, 'w-1');
    clock.set(HOUR_MS);
    await shows('.headline', '1 candidate held back');
    expect(await text('.canaries')).toMatch(/overdue\s+w-1/);

    await server.api('POST /pools/worker/promote', {});
    await shows('.history', /^serving\s+revision 2.*previous\s+revision 1/s);
    expect(await page.locator('.diff').count()).toBe(0);
    await page.getByRole('button', { name: 'Changes of revision 2' }).click();
    await shows('.diff', /From revision 1 to 2.*\/etc\/motd/s);

    await server.api('POST /pools/worker/rollback', {});
    await shows('.pool .gist', 'pinned to revision 1');
    expect(await text('.headline')).toContain('1 pool pinned');
    expect(await text('.headline')).not.toContain('candidate');
    const diffs = apiCalls().filter((url) => url.includes('/diff'));
    expect(new Set(diffs.map((url) => new URL(url).searchParams.get('contents')))).toEqual(
      new Set(['false']),
    );
  });
});
