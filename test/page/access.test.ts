import { describe, expect, it } from 'vitest';
import { saying } from '../support/configs.ts';
import { findPrograms } from '../support/programs.ts';
import { writeFiles } from '../support/scratch.ts';
import { newSite } from '../support/site.ts';
import { useBrowser } from './browser.ts';

const WORKER = { 'worker/a.ign': saying('hello') };

describe.skipIf(!(await findPrograms('chromium')))('getting into the status page', () => {
  const newTab = useBrowser();

  it('works by the link of --welcome, whose credential stays in the tab alone', async () => {
    const site = newSite(WORKER);
    const token = 'an+admin/token&with=signs%41-0123456789';
    writeFiles(site.dir, { token });
    const server = await site.serve('--welcome', '--admin-token-file', 'token');
    await expect.poll(() => server.child.output).toContain('Admin API');
    const { page, shows, text, apiCalls } = await newTab(server);

    await page.goto(/Status +(\S+)/.exec(server.child.output)?.[1] ?? '');
    await shows('body', 'worker');
    expect(page.url()).toBe(`${server.urls.admin}/`);
    expect(await page.context().storageState()).toEqual({ cookies: [], origins: [] });
    expect(apiCalls().join()).not.toContain('signs');
    await page.goBack();
    expect(page.url()).toBe('about:blank');
    await page.goForward();
    await page.reload();
    await shows('body', 'worker');

    await page.getByRole('button', { name: 'Sign out' }).click();
    expect(await text()).not.toContain('worker');
    expect(await page.evaluate(() => sessionStorage.length)).toBe(0);
  });

  it('shows nothing without a credential, and tries a wrong one once', async () => {
    const server = await newSite(WORKER).serve();
    const { page, shows, text, idle, apiCalls } = await newTab(server);
    const enter = async (credential: string) => {
      await page.keyboard.insertText(credential);
      await page.keyboard.press('Enter');
    };
    await page.goto(server.urls.admin);
    await idle();
    expect(apiCalls()).toEqual([]);

    for (const wrong of ['no header can hold ☃', await server.token('worker')]) {
      await enter(wrong);
      await shows('body', 'Not signed in: this is not an admin credential');
      await idle();
    }
    expect(apiCalls()).toHaveLength(1);
    expect(await text()).not.toContain('worker');

    await enter(server.adminToken);
    await shows('body', 'worker');
  });

  it('takes a link that is pasted into its open tab', async () => {
    const server = await newSite(WORKER).serve();
    const { page, signIn } = await newTab(server);
    await page.goto(server.urls.admin);
    await signIn();
    expect(page.url()).toBe(`${server.urls.admin}/`);
  });

  it('clears itself and stops asking when its credential is replaced', async () => {
    const site = newSite(WORKER);
    writeFiles(site.dir, { token: 'a'.repeat(40) });
    const server = await site.serve('--admin-token-file', 'token');
    server.adminToken = 'a'.repeat(40);
    const { page, signIn, shows, text, idle, apiCalls } = await newTab(server);
    await signIn();

    writeFiles(site.dir, { token: 'b'.repeat(40) });
    await shows('body', 'Not signed in');
    const calls = apiCalls().length;
    await idle();
    expect(apiCalls()).toHaveLength(calls);
    expect(await text()).not.toContain('worker');
    expect(await page.title()).toBe('Pilotlight');
  });

  it('has a policy that stops inline script, inline style and markup from strings', async () => {
    const server = await newSite().serve();
    const { page, faults } = await newTab(server);
    const answer = await page.goto(server.urls.admin);
    expect(answer?.headers()['content-security-policy']).toMatch(
      /^default-src 'none'; script-src 'self'; style-src 'self';/,
    );
    await page.evaluate(() => document.body.setAttribute('style', 'color: red'));
    await expect(page.evaluate(() => (document.body.innerHTML = '<b>'))).rejects.toThrow('Trusted');
    await expect.poll(() => faults).toEqual(['style-src-attr', 'require-trusted-types-for']);
    faults.length = 0;
  });
});
