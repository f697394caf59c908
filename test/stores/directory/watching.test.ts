import { mkdirSync, renameSync, rmSync, symlinkSync, utimesSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, it, onTestFinished } from 'vitest';
import type { MergeSource } from '../../../src/pools/source.ts';
import type { Store } from '../../../src/pools/store.ts';
import { WatchedFolder } from '../../../src/stores/directory/watched-folder.ts';
import { butaneWith, embedding } from '../../pools/repository.ts';
import { writeFiles } from '../../support/scratch.ts';
import { configsOf, currentDigest, nodeTokenFor } from '../contract.ts';
import { makeSite } from './site.ts';

const shows = (store: Store, configs: string[], name = 'worker') =>
  expect.poll(() => configsOf(store.index.pool(name))).toEqual(configs);

const kindOf = (store: Store) => store.index.pool('worker')?.source.kind;

/** Points `link` at `target` in one step. */
function swapLink(target: string, link: string) {
  mkdirSync(dirname(link), { recursive: true });
  const draft = join(dirname(link), '..draft');
  symlinkSync(target, draft);
  renameSync(draft, link);
}

it("follows an editor's rename, an added file and a deleted one", async () => {
  const site = makeSite({ 'worker/a.ign': 'one', 'worker/b.ign': 'gone' });
  const store = await site.open();
  const dir = writeFiles(join(site.poolsDir, 'worker'), { '.a.swp': 'two', 'c.ign': 'new' });
  renameSync(join(dir, '.a.swp'), join(dir, 'a.ign'));
  rmSync(join(dir, 'b.ign'));
  await shows(store, ['two', 'new']);
});

it('sees an edit that keeps the size and the modification time', async () => {
  const site = makeSite({ 'worker/a.ign': 'one' });
  const file = join(site.poolsDir, 'worker/a.ign');
  utimesSync(file, 1, 1);
  const store = await site.open();
  writeFileSync(file, 'two');
  utimesSync(file, 1, 1);
  await shows(store, ['two']);
});

it.each([
  ['a ConfigMap mounted as the pool', 'pools/worker/..data', 'pools/worker/a.ign', 'a.ign'],
  ['a ConfigMap mounted as all pools', 'pools/..data', 'pools/worker', 'worker/a.ign'],
  ['a pool folder', 'pools/worker', undefined, 'a.ign'],
  ['the pools directory', 'pools', undefined, 'worker/a.ign'],
])('follows a symlink swap of %s, and edits after it', async (_, swapped, via, file) => {
  const site = makeSite();
  rmSync(site.poolsDir, { recursive: true });
  const deploy = (text: string) =>
    swapLink(writeFiles(join(site.root, text), { [file]: text }), join(site.root, swapped));
  deploy('one');
  if (via) swapLink(`..data/${file.split('/')[0]}`, join(site.root, via));
  const store = await site.open();
  expect(store.index.pools().map(configsOf)).toEqual([['one']]);

  deploy('two');
  await shows(store, ['two']);
  writeFiles(join(site.root, 'two'), { [file]: 'three' });
  await shows(store, ['three']);
});

it("polls its way to a symlink's target, which no watch reports, among many pools", async () => {
  const others = Array.from({ length: 60 }, (_, i) => [`pool-${i}/a.ign`, 'other']);
  const site = makeSite(Object.fromEntries(others));
  swapLink(join(site.root, 'shared.ign'), join(site.poolsDir, 'worker/a.ign'));
  const store = await site.open();
  expect(kindOf(store)).toBe('invalid');
  writeFiles(site.root, { 'shared.ign': 'one' });
  await shows(store, ['one']);
});

it('accepts nothing that two reads do not agree on', async () => {
  const site = makeSite({ 'worker/a.ign': 'part 0' });
  const path = join(site.poolsDir, 'worker');
  const folder = new WatchedFolder({ path, isPool: () => true, onEvent: () => undefined });
  onTestFinished(() => folder.close());
  const readAgain = async () => {
    const { snapshot } = folder;
    await expect.poll(() => folder.check().then(() => folder.snapshot !== snapshot)).toBe(true);
  };

  await readAgain();
  writeFiles(path, { 'a.ign': 'whole' });
  await readAgain();
  expect(folder.source).toBeUndefined();
  await readAgain();
  expect(folder.source).toMatchObject({ files: [{ bytes: Buffer.from('whole') }] });
});

it('opens while a folder is being written, and shows it once it stops changing', async () => {
  const site = makeSite({ 'worker/a.ign': '' });
  let writes = 0;
  const write = () => writeFiles(site.poolsDir, { 'worker/a.ign': `part ${writes++}` });
  const writer = setInterval(write, 1);
  const store = await site.open().finally(() => clearInterval(writer));
  expect(store.index.pool('worker')?.source).toMatchObject({
    message: expect.stringContaining('being written'),
  });
  await shows(store, [`part ${writes - 1}`]);
});

it('keeps the same source while only other files change', async () => {
  const site = makeSite({ 'worker/a.ign': 'one' });
  const store = await site.open();
  const pool = store.index.pool('worker');
  writeFiles(site.poolsDir, { 'worker/notes.txt': '' });
  for (const text of ['first', 'second']) {
    site.putPool('other', text);
    await shows(store, [text], 'other');
  }
  expect(store.index.pool('worker')).toBe(pool);
});

it.each(['pools/worker', 'pools'])('keeps the tokens while %s is gone', async (path) => {
  const site = makeSite({ 'worker/pool.yaml': 'url: https://mcs.example.test' });
  const first = await site.open();
  const pool = first.index.pool('worker')!;
  const token = nodeTokenFor(pool);
  await first.nodeTokens.create(token);
  renameSync(join(site.root, path), join(site.root, 'away'));
  await expect.poll(() => kindOf(first)).toBe('missing');
  await first.close();

  const store = await site.open();
  expect(store.index.pool('worker')?.source).toEqual({ kind: 'missing', renderer: 'url' });
  expect(store.index.bindings(currentDigest(pool))).toHaveLength(1);
  expect(store.index.bindings(token.digest)).toHaveLength(1);
  renameSync(join(site.root, 'away'), join(site.root, path));
  await expect.poll(() => store.index.pool('worker')).toEqual(pool);
});

it('forgets a missing pool that is deleted', async () => {
  const site = makeSite({ 'worker/a.ign': 'one' });
  const store = await site.open();
  site.removePool('worker');
  const isMissing = () => store.pools.delete('worker', ({ source }) => source.kind === 'missing');
  await expect.poll(isMissing).toBe(true);
  await store.close();
  expect((await site.open()).index.pools()).toEqual([]);
});

it('takes no file, hidden folder, unusable name or state directory for a pool', async () => {
  const folders = ['.git', 'lost+found', 'two\nlines', 'x'.repeat(251), 'x'.repeat(250), 'é 1'];
  const site = makeSite(Object.fromEntries(folders.map((name) => [`${name}/a.ign`, ''])));
  writeFiles(site.poolsDir, { 'README.md': '' });
  const store = await site.open({ stateDir: join(site.poolsDir, 'state') });
  const names = store.index.pools().map(({ name }) => name);
  expect(names.sort()).toEqual(['x'.repeat(250), 'é 1']);
});

it('follows included and embedded files and trees, in every pool that uses them', async () => {
  const settings = 'include: [../../shared]\nfilesDir: ../../files';
  const site = makeSite({
    'a/pool.yaml': settings,
    'b/pool.yaml': settings,
    '../shared/a.bu': butaneWith({
      files: [{ path: '/a', contents: { local: 'later/motd' } }],
      trees: [{ local: 'tree' }],
    }),
    '../files/tree/old': '',
  });
  const store = await site.open();
  const seenBy = (pool: string) => {
    const { files } = store.index.pool(pool)?.source as MergeSource;
    const entries = Object(files[0].local?.trees.get('tree')).entries;
    const read = [files[1], files[0].local?.files.get('later/motd'), entries.get('new/file')];
    return read.map((file) => file?.bytes?.toString());
  };
  const edit = async (files: Record<string, string>, expected: (string | undefined)[]) => {
    writeFiles(site.root, files);
    await expect.poll(() => ['a', 'b'].map(seenBy)).toEqual([expected, expected]);
  };
  await edit({ 'files/later/motd': 'made' }, [undefined, 'made', undefined]);
  await edit({ 'files/tree/new/file': 'new' }, [undefined, 'made', 'new']);
  await edit({ 'shared/b.ign': 'added' }, ['added', 'made', 'new']);
  await edit({ 'files/later/motd': 'edited' }, ['added', 'edited', 'new']);
});

it('is told of an edit outside the folder, and accepts no half-written embedded file', async () => {
  const site = makeSite({
    'worker/pool.yaml': 'filesDir: ../../files',
    'worker/a.bu': embedding('motd'),
    '../files/motd': 'first',
  });
  let events = 0;
  const path = join(site.poolsDir, 'worker');
  const folder = new WatchedFolder({ path, isPool: () => true, onEvent: () => events++ });
  onTestFinished(() => folder.close());
  const motdAfterRead = async () => {
    const { snapshot } = folder;
    await expect.poll(() => folder.check().then(() => folder.snapshot !== snapshot)).toBe(true);
    return Object(folder.source).files?.[0].local.files.get('motd').bytes.toString();
  };
  await motdAfterRead();
  expect(await motdAfterRead()).toBe('first');

  writeFiles(site.root, { 'files/motd': 'sec' });
  await expect.poll(() => events).toBeGreaterThan(0);
  expect(await motdAfterRead()).toBe('first');
  writeFiles(site.root, { 'files/motd': 'second' });
  expect(await motdAfterRead()).toBe('first');
  expect(await motdAfterRead()).toBe('second');
});
