import { expect, test } from 'vitest';
import { saying, wordIn } from '../support/configs.ts';
import { newSite } from '../support/site.ts';

test('a payload that is larger than --cache-size is served, with one warning', async () => {
  const word = 'x'.repeat(5000);
  const site = newSite({ 'large/a.ign': saying(word), 'small/a.ign': saying('hello') });
  const server = await site.serve('--cache-size', '4KiB');
  for (const pool of ['large', 'small']) await server.until(pool);
  const token = await server.token('large');
  for (let i = 0; i < 2; i++) expect(wordIn((await server.fetch(token)).text)).toBe(word);
  await server.stop();
  expect(
    server.logs('payload too large for --cache-size; each request reads the store'),
  ).toMatchObject([{ level: 'warn', pool: 'large', bytes: expect.any(Number), cacheSize: 4096 }]);
});
