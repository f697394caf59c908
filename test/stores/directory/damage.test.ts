import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { digestOf } from '../../../src/base/digest.ts';
import { writeFiles } from '../../support/scratch.ts';
import { currentDigest, nodeTokenFor, rotated } from '../contract.ts';
import { filesUnder, makeSite } from './site.ts';

const UNAVAILABLE = { code: 'Unavailable' };
const RECORD = 'records/worker.json';
const PAYLOAD = Buffer.from('{}');

/** A closed state directory with two pools, a node token and a payload. */
async function usedSite() {
  const site = makeSite({ 'worker/a.ign': '', 'other/a.ign': '' });
  const store = await site.open();
  const pool = store.index.pool('worker')!;
  const token = nodeTokenFor(pool);
  await store.nodeTokens.create(token);
  await store.payloads.put(digestOf(PAYLOAD), PAYLOAD);
  await store.close();
  const tokenFile = `node-tokens/${token.digest}.json`;
  return { ...site, pool, token, tokenFile, files: filesUnder(site.stateDir) };
}

describe('a damaged record', () => {
  it.each([
    ['cut off', (text: string) => text.slice(0, -10)],
    ['without a format', (text: string) => text.replace('"format":1,', '')],
    ['with a wrong field', (text: string) => text.replace('"previous"', '"previouz"')],
    ['of another pool', (text: string) => text.replace('"worker"', '"other"')],
  ])('%s fails its pool alone, and is left as it is', async (_, harm) => {
    const site = await usedSite();
    writeFiles(site.stateDir, { [RECORD]: harm(site.files[RECORD]!) });
    const before = filesUnder(site.stateDir);
    const store = await site.open();

    const message = expect.stringContaining(`${RECORD} in the state directory is damaged`);
    const pool = store.index.pool('worker');
    expect(pool).toMatchObject({ source: { kind: 'invalid', message }, tokenProblem: message });
    await expect(store.sync()).rejects.toMatchObject({ ...UNAVAILABLE, message });
    await expect(store.pools.update('worker', rotated)).rejects.toMatchObject(UNAVAILABLE);
    await expect(store.nodeTokens.delete(site.token.digest)).rejects.toMatchObject(UNAVAILABLE);
    expect(filesUnder(site.stateDir)).toEqual(before);
    expect(JSON.stringify([pool, site.lines])).not.toContain(site.pool.keyring.current?.secret);
    expect((await store.pools.update('other', rotated)).keyring.previous).toHaveLength(1);
  });

  it("lets its pool's status show a failure, without a write", async () => {
    const site = await usedSite();
    writeFiles(site.stateDir, { [RECORD]: '' });
    const store = await site.open();
    const failure = { key: 'k', code: 'InvalidConfig', stage: 'token', message: 'why' } as const;
    await store.pools.update('worker', () => ({ failure }));
    expect(store.index.pool('worker')?.failure).toEqual(failure);
    expect(filesUnder(site.stateDir)[RECORD]).toBe('');
  });

  it.each(['pool', 'node token'])('of a %s can be restored without a restart', async (kind) => {
    const site = await usedSite();
    writeFiles(site.stateDir, { [kind === 'pool' ? RECORD : site.tokenFile]: '' });
    const store = await site.open();
    await expect(store.sync()).rejects.toMatchObject(UNAVAILABLE);
    writeFiles(site.stateDir, site.files);
    await expect.poll(() => store.sync()).toBeUndefined();
    expect(store.index.pool('worker')).toEqual(site.pool);
    expect(store.index.bindings(site.token.digest)).toHaveLength(1);
  });

  it('gives way to a new token once it is deleted', async () => {
    const site = await usedSite();
    writeFiles(site.stateDir, { [RECORD]: '' });
    const store = await site.open();
    rmSync(join(site.stateDir, RECORD));
    await expect.poll(() => store.index.pool('worker')?.keyring.current).toBeDefined();
    expect(store.index.bindings(currentDigest(site.pool))).toEqual([]);
    await expect(store.sync()).resolves.toBeUndefined();
  });

  it('goes with its pool, if that is missing and deleted', async () => {
    const site = await usedSite();
    writeFiles(site.stateDir, { [RECORD]: '' });
    site.removePool('worker');
    const store = await site.open();
    expect(await store.pools.delete('worker', ({ source }) => source.kind === 'missing')).toBe(
      true,
    );
    await expect(store.sync()).resolves.toBeUndefined();
  });
});

it.each(['state.json', RECORD, 'node-tokens/'])(
  'refuses a newer format in %s, and changes no file',
  async (prefix) => {
    const site = await usedSite();
    const file = Object.keys(site.files).find((path) => path.startsWith(prefix))!;
    writeFiles(site.stateDir, { [file]: '{"format":2,"novel":true}' });
    site.putPool('new', '');
    const before = filesUnder(site.stateDir);
    await expect(site.open()).rejects.toMatchObject({
      code: 'BadSetting',
      message: expect.stringContaining(`--state-dir ${site.stateDir}: ${file} has format 2`),
    });
    expect(filesUnder(site.stateDir)).toEqual(before);
  },
);

it('serves what it has while writes fail, and shows a new pool only once stored', async () => {
  const site = await usedSite();
  const store = await site.open();
  // Permissions do not stop root, but a file in the place of this folder stops anyone.
  const drafts = join(site.stateDir, '.drafts');
  writeFileSync(drafts, '');
  site.putPool('new', '');

  await expect(store.pools.update('worker', rotated)).rejects.toMatchObject(UNAVAILABLE);
  await expect(store.nodeTokens.create(nodeTokenFor(site.pool))).rejects.toMatchObject(UNAVAILABLE);
  await expect(store.payloads.put(digestOf(PAYLOAD), PAYLOAD)).rejects.toMatchObject(UNAVAILABLE);
  await expect.poll(() => site.lines).toMatchObject([{ msg: 'new pool cannot be stored yet' }]);
  expect(store.index.pool('new')).toBeUndefined();
  expect(store.index.pool('worker')).toEqual(site.pool);
  expect(store.index.nodeTokens()).toEqual([site.token]);
  expect(await store.payloads.read(digestOf(PAYLOAD))).toEqual(PAYLOAD);

  rmSync(drafts);
  await expect.poll(() => store.index.pool('new')?.keyring.current).toBeDefined();
});

it('stores payloads again after their folder was deleted', async () => {
  const site = await usedSite();
  const store = await site.open();
  rmSync(join(site.stateDir, 'payloads'), { recursive: true });
  await expect(store.payloads.read(digestOf(PAYLOAD))).rejects.toMatchObject({
    code: 'PayloadLost',
  });
  await store.payloads.put(digestOf(PAYLOAD), PAYLOAD);
  expect(await store.payloads.read(digestOf(PAYLOAD))).toEqual(PAYLOAD);
});
