import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { PAGES, read, ROOT } from './pages.ts';

/** Finds the paths in this repository that a text names, in prose, code blocks or links. */
function sourcePaths(text: string) {
  const paths = /(?<=^|[\s`(=]|\(\.\.\/)(?:src|test|bench|charts|examples|\.ci)\/[\w./-]*\w/gm;
  return text.match(paths) ?? [];
}

/** A test file may be named without its suffix, and a final `/N` stands for any number. */
function exists(path: string) {
  const full = join(ROOT, path.replace(/\/N$/, ''));
  return existsSync(full) || existsSync(`${full}.test.ts`);
}

it.each(PAGES)('every source path that %s names exists', (page) => {
  expect(sourcePaths(read(page)).filter((path) => !exists(path))).toEqual([]);
});

it('finds paths in prose, code and links, but not inside URLs', () => {
  const text = 'See `src/a.ts`, [b](../test/b/) and .ci/run. Not https://example.test/src/c.';
  expect(sourcePaths(text)).toEqual(['src/a.ts', 'test/b', '.ci/run']);
});

it('has every folder of src in the picture of the architecture page', () => {
  const [picture] = /```text\n.*?```/s.exec(read('docs/architecture.md'));
  const pictured = [...picture.matchAll(/ ([a-z-]+)\/ /g)].map(([, folder]) => folder);
  expect(pictured.sort()).toEqual(readdirSync(join(ROOT, 'src')).sort());
});
