import { expect, test } from 'vitest';
import type { NodeEvent } from '../../src/nodes/events.ts';
import { mergeEntries, NodeRecord } from '../../src/nodes/node-record.ts';
import { BUCKET_MS, recentTraffic, Traffic } from '../../src/nodes/traffic.ts';

const node = { address: '192.0.2.1', userAgent: 'Ignition/2.14.0', pool: 'a', tokenId: 't' };
const waiting: NodeEvent = { ...node, outcome: 'waiting', reason: 'warming' };
const served: NodeEvent = { ...node, outcome: 'served' };
const unknownClient = { address: '192.0.2.9', outcome: 'refused' } as const;

function recordOf(...seen: [NodeEvent, atMs: number][]) {
  const record = new NodeRecord();
  for (const [event, at] of seen) record.note(event, 1, at);
  return record;
}

test('a node has one entry, whose run begins anew with another outcome or after a silence', () => {
  const record = recordOf([waiting, 0], [waiting, 5000]);
  expect(record.entries(5000)).toMatchObject([
    { attempts: 2, firstSeen: 0, since: 0, lastSeen: 5000 },
  ]);
  record.note(waiting, 1, 60_000);
  expect(record.entries(60_000)).toMatchObject([{ since: 60_000 }]);
  record.note({ ...node, outcome: 'refused', reason: 'token-revoked' }, 1, 61_000);
  expect(record.entries(61_000)).toMatchObject([
    { reason: 'token-revoked', attempts: 4, firstSeen: 0, since: 61_000 },
  ]);
});

test('a node stops waiting when it is served or falls silent, and is forgotten after a day', () => {
  const record = recordOf([waiting, 0], [{ ...waiting, address: 'b' }, 1000], [waiting, 20_000]);
  expect(record.waiting(20_000)).toHaveLength(2);
  expect(record.waiting(40_000)).toMatchObject([{ address: node.address }]);
  record.note(served, 1, 41_000);
  expect(record.waiting(41_000)).toEqual([]);
  expect(record.entries(86_400_000 + 2000)).toMatchObject([{ outcome: 'served' }]);
});

test("a curl from the node's address does not overwrite the outcome of its Ignition", () => {
  const record = recordOf([waiting, 0], [{ ...served, userAgent: 'curl/8' }, 1]);
  expect(record.waiting(1)).toHaveLength(1);
});

test('one address makes few entries, whatever it calls itself', () => {
  const record = new NodeRecord();
  for (let count = 0; count < 1000; count++) {
    record.note({ ...unknownClient, userAgent: `Ignition/${count}`, reason: 'token-unknown' });
  }
  expect(record.entries()).toMatchObject([{ attempts: 1000 }]);
});

const KINDS: [kind: string, NodeEvent, limit: number][] = [
  ['live tokens', waiting, 10_000],
  ['ended tokens', { ...node, tokenId: 'u', outcome: 'refused', reason: 'token-revoked' }, 2000],
  [
    'rejected certificates',
    { ...unknownClient, userAgent: '', reason: 'tls-certificate-rejected' },
    1000,
  ],
  ['unknown tokens', { ...unknownClient, userAgent: 'Ignition/2', reason: 'token-unknown' }, 1000],
  ['scanners', { ...unknownClient, userAgent: '', reason: 'tls-failed' }, 200],
];

test.each(KINDS)('a flood of %s is bounded, and evicts no other kind', (_kind, junk, limit) => {
  const others = KINDS.map(([, event]) => event).filter((event) => event !== junk);
  const record = new NodeRecord();
  for (const event of others) record.note(event);
  for (let count = 0; count < 12_000; count++) record.note({ ...junk, address: `${count}` });
  const entries = record.entries();
  expect(entries).toHaveLength(limit + others.length);
  expect(entries.filter(({ reason }) => reason !== junk.reason)).toMatchObject(others);
});

test('the entries of replicas add up, and the latest outcome wins', () => {
  const a = recordOf([waiting, 0], [waiting, 10_000]).entries(0);
  const b = recordOf([waiting, 15_000]).entries(0);
  const c = recordOf([served, 20_000]).entries(0);
  expect(mergeEntries([...b, ...a])).toMatchObject([{ attempts: 3, since: 0, lastSeen: 15_000 }]);
  expect(mergeEntries([...c, ...a, ...b])).toMatchObject([
    { outcome: 'served', attempts: 4, firstSeen: 0, since: 20_000 },
  ]);
});

test('traffic adds up replicas, fills gaps, and drops what is over 15 minutes old', () => {
  const [a, b] = [new Traffic(), new Traffic()];
  const now = 100 * BUCKET_MS;
  a.note('refused', now - 60 * BUCKET_MS);
  a.note('refused', now - 70 * BUCKET_MS);
  a.note('waiting', now - 59 * BUCKET_MS);
  for (const traffic of [a, b]) traffic.note('served', now + 1);
  const row = recentTraffic([...a.buckets(), ...b.buckets()], now);
  expect(row.map((one) => one.served + one.waiting + one.refused)).toEqual([
    1,
    ...Array(58).fill(0),
    2,
  ]);
});
