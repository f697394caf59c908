import { setImmediate as nextRound } from 'node:timers/promises';
import { expect, it } from 'vitest';
import { HeldRequests } from '../../src/delivery/held-requests.ts';
import { PoolIndex } from '../../src/pools/pool-index.ts';

it('releases many requests in order, and lets other work run in between', async () => {
  const closing = new AbortController();
  const held = new HeldRequests(new PoolIndex(), closing.signal);
  const nodes = [...Array(100).keys()];
  const left: number[] = [];
  const waits = nodes.map((node) => held.wait('a', 600_000).then(() => left.push(node)));

  closing.abort();
  await nextRound();
  expect(left.length).toBeGreaterThan(0);
  expect(left.length).toBeLessThan(nodes.length);
  await Promise.all(waits);
  expect([left, held.size]).toEqual([nodes, 0]);
});
