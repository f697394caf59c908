import { chmodSync, existsSync, mkdirSync, readdirSync, rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { digestOf } from '../../../src/base/digest.ts';
import { createAuthority } from '../../../src/tls/issue.ts';
import { writeFiles } from '../../support/scratch.ts';
import { nodeTokenFor } from '../contract.ts';
import { filesUnder, makeSite } from './site.ts';

const modeOf = (path: string) => statSync(path).mode & 0o777;
const badSetting = (text: string) => ({
  code: 'BadSetting',
  message: expect.stringContaining(text),
});

describe('the directories', () => {
  it('keeps every folder and file private, even in a directory made for it', async () => {
    const site = makeSite({ 'worker/a.ign': '' });
    mkdirSync(site.stateDir);
    chmodSync(site.stateDir, 0o755);
    const store = await site.open();
    await store.credentials.adminToken();
    await store.credentials.authority(createAuthority);
    await store.payloads.put(digestOf('{}'), Buffer.from('{}'));
    await store.nodeTokens.create(nodeTokenFor(store.index.pool('worker')!));
    for (const name of ['.', ...readdirSync(site.stateDir, { recursive: true })]) {
      const path = join(site.stateDir, String(name));
      expect(modeOf(path), path).toBe(statSync(path).isDirectory() ? 0o700 : 0o600);
    }
  });

  it('only warns about the mode of a directory that holds other things', async () => {
    const site = makeSite();
    chmodSync(site.root, 0o755);
    await site.open({ stateDir: site.root });
    expect(modeOf(site.root)).toBe(0o755);
    expect(site.lines).toMatchObject([{ msg: 'state directory is not private' }]);
  });

  it.each([
    [{ poolsDir: 'typo' }, '--pools', 'typo: no such file or directory'],
    [{ poolsDir: 'file' }, '--pools', 'file: not a directory'],
    [{ stateDir: 'pools' }, '--pools', 'pools: must differ from --state-dir'],
    [{ stateDir: 'file' }, '--state-dir', 'file: not a directory'],
    [{ stateDir: 'file/state' }, '--state-dir', 'file/state: not a directory'],
  ])('refuses %j, and makes nothing', async (dirs, flag, cause) => {
    const site = makeSite();
    writeFiles(site.root, { file: '' });
    const paths = Object.entries(dirs).map(([key, path]) => [key, join(site.root, path)]);
    const refusal = badSetting(`${flag} ${site.root}/${cause}`);
    await expect(site.open(Object.fromEntries(paths))).rejects.toMatchObject(refusal);
    expect(existsSync(site.stateDir)).toBe(false);
  });

  it('refuses a mistyped pools directory beside a used state directory', async () => {
    const site = makeSite();
    await (await site.open()).close();
    const opening = site.open({ poolsDir: `${site.poolsDir}s` });
    await expect(opening).rejects.toMatchObject(badSetting('--pools'));
  });

  it('refuses to write or sync once it is closed', async () => {
    const store = await makeSite().open();
    await store.close();
    await expect(store.sync()).rejects.toMatchObject({ code: 'Unavailable' });
    await expect(store.credentials.adminToken()).rejects.toMatchObject({ code: 'Unavailable' });
  });
});

describe('the admin token', () => {
  it('follows its file: edited, emptied and deleted', async () => {
    const site = makeSite();
    const store = await site.open();
    const minted = await store.credentials.adminToken();
    expect(filesUnder(site.stateDir)['admin-token']).toBe(`${minted}\n`);
    writeFiles(site.stateDir, { 'admin-token': 'my-own\r\n' });
    expect(await store.credentials.adminToken()).toBe('my-own');
    writeFiles(site.stateDir, { 'admin-token': '\n' });
    await expect(store.credentials.adminToken()).rejects.toMatchObject({ code: 'Unavailable' });
    rmSync(join(site.stateDir, 'admin-token'));
    expect([minted, 'my-own']).not.toContain(await store.credentials.adminToken());
  });
});

describe('the CA', () => {
  it('gets its certificate file back, as after a kill between the two writes', async () => {
    const site = makeSite();
    const store = await site.open();
    const pair = await store.credentials.authority(createAuthority);
    rmSync(join(site.stateDir, 'tls/ca.crt'));
    expect(await store.credentials.authority(createAuthority)).toEqual(pair);
    expect(filesUnder(site.stateDir)['tls/ca.crt']).toBe(pair.cert);
  });

  it.each([
    ['gone', (dir: string) => rmSync(join(dir, 'tls/ca.key'))],
    ['damaged', (dir: string) => writeFiles(dir, { 'tls/ca.key': '' })],
  ])('is not replaced when its key is %s', async (cause, harm) => {
    const site = makeSite();
    const store = await site.open();
    await store.credentials.authority(createAuthority);
    harm(site.stateDir);
    const before = filesUnder(site.stateDir);
    const refusal = badSetting(`tls/ca.key is ${cause}`);
    await expect(store.credentials.authority(createAuthority)).rejects.toMatchObject(refusal);
    expect(filesUnder(site.stateDir)).toEqual(before);
  });
});
