import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { saying, wordIn } from '../support/configs.ts';
import { newSite } from '../support/site.ts';

test('tokens and payloads survive kill -9, and a second server is refused', async () => {
  const site = newSite({ 'worker/a.ign': saying('kept') });
  const first = await site.serve();
  await first.until('worker');
  await expect(site.serve()).rejects.toThrow(/pilotlight: --state-dir .*(in use|another)/);

  const old = await first.token('worker');
  const { token } = (await first.api('POST /pools/worker/tokens/rotate')).json;
  await first.stop('SIGKILL');

  const second = await site.serve();
  for (const one of [old, token]) expect(wordIn((await second.fetch(one)).text)).toBe('kept');
  expect([second.ca, second.adminToken]).toEqual([first.ca, first.adminToken]);
  expect(await second.renders()).toBe(0);
});

test('a corrupt stored payload is rendered again, and never served', async () => {
  const site = newSite({ 'worker/a.ign': saying('whole') });
  const first = await site.serve();
  const { payload } = await first.until('worker');
  const token = await first.token('worker');
  await first.stop();
  writeFileSync(join(site.state, 'payloads', payload.digest), saying('rotten'));

  const second = await site.serve();
  let answer = await second.fetch(token);
  while (answer.status === 503) answer = await second.fetch(token);
  expect([answer.status, wordIn(answer.text)]).toEqual([200, 'whole']);
  expect(second.logs('stored payload lost')).toMatchObject([{ pool: 'worker' }]);
});

test('kill -9 in a run of rotations loses no token that was handed out', async () => {
  const site = newSite({ 'worker/a.ign': saying('kept') });
  const first = await site.serve();
  await first.until('worker');
  const rotations = Array.from({ length: 30 }, () => first.api('POST /pools/worker/tokens/rotate'));
  const settled = Promise.allSettled(rotations);
  await rotations[3];
  await first.stop('SIGKILL');

  const second = await site.serve();
  for (const rotation of await settled) {
    if (rotation.status === 'rejected') continue;
    expect((await second.fetch(rotation.value.json.token)).status).toBe(200);
  }
});

test('a token that may be in a damaged record gets 503, until the record is restored', async () => {
  const site = newSite({ 'worker/a.ign': saying('kept') });
  const first = await site.serve();
  await first.until('worker');
  const token = await first.token('worker');
  await first.stop();
  const file = join(site.state, 'records/worker.json');
  const record = readFileSync(file);
  writeFileSync(file, record.subarray(0, 20));

  const second = await site.serve();
  expect((await second.fetch(token)).status).toBe(503);
  writeFileSync(file, record);
  await expect.poll(async () => (await second.fetch(token)).status).toBe(200);
  expect((await second.fetch('unknown')).status).toBe(401);
});
