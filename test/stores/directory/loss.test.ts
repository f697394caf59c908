import { mkdirSync, readdirSync, rmSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { describe, expect, it, onTestFinished } from 'vitest';
import { digestOf } from '../../../src/base/digest.ts';
import { INVENTORY, StoredInventory } from '../../../src/machines/stored-inventory.ts';
import { createAuthority } from '../../../src/tls/issue.ts';
import { MachineTokens } from '../../../src/tokens/machine-tokens.ts';
import { nodeTokenFor, rotated } from '../contract.ts';
import { filesUnder, makeSite } from './site.ts';

/** An open store with two pools, a node token, an admin token and a CA. */
async function liveSite() {
  const site = makeSite({ 'worker/a.ign': '', 'other/a.ign': '' });
  const store = await site.open();
  const pool = store.index.pool('worker')!;
  const token = nodeTokenFor(pool);
  await store.nodeTokens.create(token);
  await store.credentials.adminToken();
  await store.credentials.authority(createAuthority);
  const remove = (...names: string[]) => {
    for (const name of names) rmSync(join(site.stateDir, name), { recursive: true });
  };
  const messages = () => site.lines.map(({ msg }) => msg);
  return { ...site, store, pool, token, remove, messages, files: filesUnder(site.stateDir) };
}

describe('state that is deleted under a running server', () => {
  it.each([
    ['state/*', (dir: string) => readdirSync(dir).filter((name) => !name.startsWith('.'))],
    ['state', () => ['.']],
    ['single files', () => ['records/other.json', 'tls/ca.key']],
  ])('is written again, and stays locked: %s', async (_, names) => {
    const site = await liveSite();
    site.remove(...names(site.stateDir));
    await expect.poll(() => filesUnder(site.stateDir)).toEqual(site.files);
    await expect.poll(site.messages).toContain('deleted state written again');
    await expect(site.open()).rejects.toThrow('in use');
  });

  it('loses no token that is made just before the server stops', async () => {
    const site = await liveSite();
    site.remove('.');
    const token = nodeTokenFor(site.pool);
    await site.store.nodeTokens.create(token);
    await site.store.close();
    const { index } = await site.open();
    expect(index.pool('worker')).toEqual(site.pool);
    expect(index.bindings(token.digest)).toHaveLength(1);
  });

  it('loses no machine token when a new one has made their folder again', async () => {
    const site = await liveSite();
    const tokens = new MachineTokens(site.store);
    const before = await tokens.create('w-1', {});
    site.remove('.');
    const after = await tokens.create('w-2', {});
    await site.store.close();
    const store = await site.open();
    await new MachineTokens(store).follow(AbortSignal.abort());
    const machines = [before, after].map(
      ({ token }) => store.index.machines.token(digestOf(token))?.machine,
    );
    expect(machines).toEqual(['w-1', 'w-2']);
  });

  it('loses no machine of the inventory that is in force', async () => {
    const site = await liveSite();
    const inventoryOf = async (store) =>
      new StoredInventory(store, await store.collections.open(INVENTORY));
    const inventory = await inventoryOf(site.store);
    const machines = [{ name: 'w-1', pool: 'worker', variables: {} }];
    await inventory.put({ machines, rejected: [['w-1', 'a bad row']] });
    site.remove('.');
    await inventory.restore();
    await site.store.close();
    const store = await site.open();
    await (await inventoryOf(store)).load();
    expect(store.index.machines.all()).toEqual(machines);
  });

  it('does not bring back what the server deleted or replaced', async () => {
    const site = await liveSite();
    await site.store.nodeTokens.delete(site.token.digest);
    const { keyring } = await site.store.pools.update('worker', rotated);
    site.remove('.');
    await site.store.close();
    const { index } = await site.open();
    expect(index.nodeTokens()).toEqual([]);
    expect(index.pool('worker')?.keyring).toEqual(keyring);
  });

  it('is left to a second server that has taken the lock', async () => {
    const site = await liveSite();
    site.remove('.');
    // This listens at once, so the store cannot notice the loss first.
    mkdirSync(join(site.stateDir, '.lock'), { recursive: true });
    const other = createServer((socket) => socket.destroy());
    other.listen(join(site.stateDir, '.lock/0123456789ab'));
    onTestFinished(() => void other.close());
    await expect.poll(site.messages).toContain('state directory lost to another server');
    await expect(site.store.pools.update('worker', rotated)).rejects.toThrow('in use');
    expect(filesUnder(site.stateDir)).toEqual({});
    expect(site.store.index.pool('worker')).toEqual(site.pool);
  });
});

describe('a start on part of a state directory', () => {
  it.each([[['records']], [['records', 'state.json', 'node-tokens']]])(
    'is refused without %j, until the loss is accepted',
    async (names) => {
      const site = await liveSite();
      await site.store.payloads.put(digestOf('{}'), Buffer.from('{}'));
      await site.store.close();
      site.remove(...names);
      const before = filesUnder(site.stateDir);
      await expect(site.open()).rejects.toMatchObject({
        code: 'BadSetting',
        message: expect.stringContaining('records/ is gone'),
      });
      expect(filesUnder(site.stateDir)).toEqual(before);
      mkdirSync(join(site.stateDir, 'records'));
      expect((await site.open()).index.pool('worker')?.keyring.current).toBeDefined();
    },
  );

  it('says which pools get new tokens, and that the CA is new', async () => {
    const site = await liveSite();
    await site.store.close();
    expect(site.lines).toEqual([]);
    site.remove('records/worker.json', 'tls');
    await (await site.open()).credentials.authority(createAuthority);
    expect(site.lines).toMatchObject([
      { msg: 'pools without a stored record got new tokens', pools: ['worker'] },
      { msg: 'new CA made; earlier user data does not trust it' },
    ]);
  });
});
