import { expect, test } from 'vitest';
import { CHECK_IN_RETENTION_MS } from '../../src/nodes/fetches.ts';
import { PoolIndex } from '../../src/pools/pool-index.ts';
import type { Pool, Render } from '../../src/pools/pool.ts';
import { canaryStatuses } from '../../src/revisions/canaries.ts';
import { firstRecord } from '../../src/revisions/record.ts';
import { tryCandidate, withResult } from '../../src/revisions/rules.ts';

const render = (digest: string) => ({ key: digest, digest, renderedAt: 0 }) as Render;

test('an ended token counts as unused only while the history would still have its fetch', () => {
  const held = withResult(firstRecord('uid', render('a')), render('b'), 'booted', 0);
  const record = tryCandidate(held, [{ kind: 'token', id: 'c'.repeat(64), since: 0 }]);
  const pool = { name: 'worker', uid: 'uid' } as Pool;
  const history = { nodes: () => [], ofMachine: () => undefined };
  const at = (now: number) =>
    canaryStatuses(pool, record, { index: new PoolIndex(), history }, now);

  expect(at(CHECK_IN_RETENTION_MS - 1)).toEqual([]);
  expect(at(CHECK_IN_RETENTION_MS)).toMatchObject([{ state: 'waiting' }]);
});
