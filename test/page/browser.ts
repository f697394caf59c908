import { type Browser, type BrowserContextOptions, chromium } from 'playwright-core';
import { afterAll, beforeAll, expect, onTestFinished } from 'vitest';
import { programPath } from '../support/programs.ts';
import type { ServerProcess } from '../support/server-process.ts';

export type Tab = Awaited<ReturnType<typeof newTab>>;

/** Runs Chromium for the enclosing suite. The function opens a tab that lasts until the test ends. */
export function useBrowser() {
  let browser: Browser;
  beforeAll(async () => {
    const executablePath = await programPath('chromium');
    browser = await chromium.launch({ executablePath, args: ['--disable-gpu', '--disable-quic'] });
  });
  afterAll(() => browser?.close());
  return (server: ServerProcess, options?: BrowserContextOptions) =>
    newTab(browser, server, options);
}

/** Its test fails on an uncaught error, a breach of the policy, or a request to another origin. */
async function newTab(browser: Browser, server: ServerProcess, options?: BrowserContextOptions) {
  const page = await browser.newPage(options);
  page.setDefaultTimeout(60_000);
  const requests: string[] = [];
  const faults: string[] = [];
  page.on('request', (request) => requests.push(request.url()));
  page.on('pageerror', (error) => faults.push(error.message));
  await page.exposeFunction('noteFault', (fault: string) => faults.push(fault));
  await page.addInitScript(
    `addEventListener('securitypolicyviolation', (event) => noteFault(event.effectiveDirective))`,
  );
  await page.clock.install();
  onTestFinished(async () => {
    await page.close();
    expect(faults).toEqual([]);
    expect(requests.filter((url) => !url.startsWith(`${server.urls.admin}/`))).toEqual([]);
  });

  const text = (selector = 'body') => page.locator(selector).innerText();
  return {
    page,
    faults,
    text,
    apiCalls: () => requests.filter((url) => url.includes('/api/')),

    async signIn() {
      await page.goto(`${server.urls.admin}/#token=${server.adminToken}`);
      await page.locator('.pools').waitFor();
    },

    /** Waits for the page to show something by itself. */
    async shows(selector: string, wanted: string | RegExp) {
      await expect.poll(() => text(selector)).toMatch(wanted);
    },

    /** Lets a minute pass, and gives any request that it caused the time to be seen. */
    async idle() {
      await page.clock.runFor(60_000);
      await page.evaluate(() => fetch('openapi.json').then((answer) => answer.text()));
    },

    overflows: () => page.evaluate(() => document.documentElement.scrollWidth > innerWidth),
  };
}
