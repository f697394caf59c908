import { describe, expect, it } from 'vitest';
import * as z from 'zod';
import type { Store } from '../../src/pools/store.ts';

const COUNTERS = { name: 'test-counter', format: 1, schema: z.strictObject({ count: z.int() }) };
const increment = (record = { count: 0 }) => ({ count: record.count + 1 });

/** What the collections of every `Store` promise. */
export function describeCollections(
  start: () => Promise<{ store: Store; reopen(): Promise<Store> }>,
) {
  describe('a collection', () => {
    it('keeps records under any key across a restart, and reports each change', async () => {
      const { store, reopen } = await start();
      const counters = await store.collections.open(COUNTERS);
      const changes: unknown[] = [];
      counters.subscribe((...change) => changes.push(change), new AbortController().signal);

      const key = '../Team A:wörker';
      expect(await counters.update(key, increment)).toEqual({ count: 1 });
      expect(await counters.update(key, () => undefined)).toEqual({ count: 1 });
      await counters.update('other', increment);
      expect(await counters.update('other', () => null)).toBeUndefined();
      expect(changes).toEqual([
        [key, undefined],
        ['other', undefined],
        ['other', { count: 1 }],
      ]);

      const { records } = await (await reopen()).collections.open(COUNTERS);
      expect([...records]).toEqual([[key, { count: 1 }]]);
    });

    it('loses none of several racing updates', async () => {
      const { store } = await start();
      const race = Array.from({ length: 10 }, async () =>
        (await store.collections.open(COUNTERS)).update('raced', increment),
      );
      expect(new Set((await Promise.all(race)).map((record) => record?.count)).size).toBe(10);
    });

    it('never overwrites a record of a newer format', async () => {
      const { store, reopen } = await start();
      await (await store.collections.open({ ...COUNTERS, format: 2 })).update('a', increment);
      const counters = await (await reopen()).collections.open(COUNTERS);
      expect(counters.records.size).toBe(0);
      await expect(counters.update('a', increment)).rejects.toMatchObject({
        code: 'Unavailable',
        message: expect.stringContaining('has format 2'),
      });
    });
  });
}
