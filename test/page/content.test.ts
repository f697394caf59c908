import type { ServerResponse } from 'node:http';
import { describe, expect, it } from 'vitest';
import { FAILURE_ADVICE, REASON_ADVICE } from '../../src/telemetry/advice.ts';
import { configWith, saying } from '../support/configs.ts';
import { findPrograms } from '../support/programs.ts';
import { IGNITION_HEADERS } from '../support/server-process.ts';
import { newSite, poolAt } from '../support/site.ts';
import { startUpstream } from '../support/upstream.ts';
import { useBrowser } from './browser.ts';

const BROKEN = configWith({ 'not/absolute': '' });
const PHONE = { viewport: { width: 320, height: 640 } };

describe.skipIf(!(await findPrograms('chromium')))('what the status page shows', () => {
  const newTab = useBrowser();

  it('goes from empty to healthy by itself', async () => {
    const site = newSite();
    const { page, signIn, shows, text } = await newTab(await site.serve());
    await signIn();
    expect(await text('.headline')).toBe('No pools yet');

    site.write({ 'worker/a.ign': saying('hello') });
    await shows('.headline', '1 pool ready, no node waiting');
    expect(await text('.pool')).toMatch(/ready\s+worker\s+\d+ B, rendered .*Last render\s+merge/s);
    expect(await page.title()).toBe('1 pool ready, no node waiting · Pilotlight');
  });

  it('puts trouble first, with its cause and what to do', async () => {
    const site = newSite({ 'fine/a.ign': saying('hello'), 'wrong/a.ign': BROKEN });
    const server = await site.serve('--hold', '0s');
    const { failure } = await server.until('wrong', 'failed');
    await server.until('fine');
    const { id, token } = (await server.api('POST /pools/fine/tokens', {})).json;
    await server.api(`DELETE /pools/fine/tokens/${id}`);
    const { page, signIn, text } = await newTab(server);
    const fine = await server.token('fine');
    for (const one of [fine, fine, token, await server.token('wrong')]) {
      await server.fetch(one, { headers: IGNITION_HEADERS });
    }
    await signIn();

    expect(await text('.headline')).toBe('1 pool failed\n1 node waiting\n1 node refused');
    expect(await page.locator('.pool h3').allInnerTexts()).toEqual(['wrong', 'fine']);
    expect(await text('.failure')).toContain(failure.message);
    expect(await text('.failure')).toContain(FAILURE_ADVICE.InvalidConfig);
    expect(await text('.timeline')).toMatch(/merge\s+failed/);

    const [waiting, refused] = await page.locator('.nodes .rows > li').allInnerTexts();
    expect(waiting).toMatch(/^waiting\s+render-failed.*127\.0\.0\.1\s+wrong/s);
    expect(refused).toContain(REASON_ADVICE['token-revoked']);
    expect(refused).toContain(`token ${id} · Ignition/2.14.0`);
    for (const name of ['served: 2 requests', 'waiting: 1 request', 'refused: 1 request']) {
      expect(await page.getByRole('img', { name }).locator('rect').count()).toBeGreaterThan(0);
    }
  });

  it('follows a render through its stages', async () => {
    const held: ServerResponse[] = [];
    const upstream = await startUpstream((_request, response) => held.push(response));
    const server = await newSite({ 'slow/pool.yaml': poolAt(upstream.url) }).serve();
    const { signIn, shows } = await newTab(server);
    await signIn();
    await shows('.pool', /warming.*Render in progress.*running/s);

    await expect.poll(() => held).toHaveLength(1);
    held[0].end(saying('hello'));
    await shows('.pool', /ready.*Last render\s+fetch.*validate/s);
  });

  it('keeps hostile and long text as text, within the width of a phone', async () => {
    const markup = '<img src=x onerror=alert(1)><script>alert(2)</script>';
    const name = `<img src=y onerror=alert(3)>\u202e${'n'.repeat(180)}`;
    const file = `${name}/<img src=z>${'f'.repeat(200)}.ign`;
    const site = newSite({ [file]: configWith({}, '3.2.0', { [markup]: 1 }) });
    const server = await site.serve();
    await server.until(name);
    site.write({ [file]: BROKEN });
    await expect.poll(() => server.pool(name)).toHaveProperty('failure');
    await server.fetch('unknown', { headers: { 'user-agent': `${markup}${'u'.repeat(500)}` } });
    const { page, signIn, text, overflows } = await newTab(server, PHONE);
    await signIn();

    expect(await text('.pool h3')).toBe(name.replace('\u202e', '�'));
    expect(await text('.failure .message')).toMatch(/^<img src=z>f{200}/);
    expect(await text('.warnings')).toContain('<img src=z>');
    expect(await text('.client')).toContain(markup);
    expect(await page.locator('main img, main script').count()).toBe(0);
    expect(await overflows()).toBe(false);
  });

  it.each(['light', 'dark'] as const)('has legible colours in %s', async (colorScheme) => {
    const { page, signIn } = await newTab(await newSite().serve(), { colorScheme });
    await signIn();
    const { inks, papers } = await page.evaluate(() => {
      const probe = document.body.appendChild(document.createElement('i'));
      const colour = (name: string) => {
        probe.style.color = `var(--${name})`;
        return getComputedStyle(probe).color;
      };
      const inks = ['text', 'quiet', 'good', 'busy', 'warn', 'bad'].map(colour);
      return { inks, papers: ['page', 'card'].map(colour) };
    });
    for (const paper of papers.map(luminance)) {
      expect(paper > 0.5).toBe(colorScheme === 'light');
      for (const ink of inks.map(luminance)) {
        expect((Math.max(ink, paper) + 0.05) / (Math.min(ink, paper) + 0.05)).toBeGreaterThan(4.5);
      }
    }
  });
});

/** As WCAG defines it, of `rgb(…)`. */
function luminance(colour: string): number {
  const [red, green, blue] = (colour.match(/\d+/g) ?? [])
    .map((part) => Number(part) / 255)
    .map((part) => (part <= 0.04045 ? part / 12.92 : ((part + 0.055) / 1.055) ** 2.4));
  return 0.2126 * red + 0.7152 * green + 0.0722 * blue;
}
