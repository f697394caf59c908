import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, it } from 'vitest';
import { MANUAL, PAGES, read, ROOT } from './pages.ts';

const prose = (page: string) => read(page).replace(/^ *```.*?^ *```/gms, '');

function relativeLinks(page: string) {
  const text = prose(page).replace(/`[^`\n]*`/g, '');
  const links = [...text.matchAll(/\]\(([^)\s]+)[^)]*\)|\b(?:src|href)="([^"]+)"/g)];
  return links.map(([, inline, html]) => inline ?? html).filter((link) => !/^\w+:/.test(link));
}

/** As GitHub makes them from headings. */
function anchors(page: string) {
  return [...prose(page).matchAll(/^#+ (.*)$/gm)].map(([, title]) =>
    title
      .toLowerCase()
      .replace(/[^\p{L}\p{N} _-]/gu, '')
      .replaceAll(' ', '-'),
  );
}

function resolves(page: string, link: string) {
  const [path, anchor] = link.split('#');
  const target = path ? join(dirname(page), path) : page;
  if (target.startsWith('..') || !existsSync(join(ROOT, target))) return false;
  return anchor === undefined || anchors(target).includes(anchor);
}

it.each(PAGES)('every link and anchor of %s resolves', (page) => {
  expect(relativeLinks(page).filter((link) => !resolves(page, link))).toEqual([]);
});

it('tells a broken link from a sound one', () => {
  expect(relativeLinks('README.md')).toContain('docs/tokens.md');
  expect(resolves('README.md', 'docs/tokens.md#tokens')).toBe(true);
  expect(resolves('README.md', 'docs/tokens.md#absent')).toBe(false);
  expect(resolves('docs/tokens.md', 'docs/tokens.md')).toBe(false);
});

it("lists every page once in the README's table", () => {
  const rows = [...read('README.md').matchAll(/^\| \[[^\]]+\]\((docs\/[^)]+)\)/gm)];
  expect(rows.map(([, page]) => page).sort()).toEqual([...MANUAL].sort());
});
