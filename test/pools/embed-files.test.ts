import { execFileSync } from 'node:child_process';
import { chmodSync, truncateSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { MAX_CONFIG_BYTES } from '../../src/ignition/limits.ts';
import type { MergeSource } from '../../src/pools/source.ts';
import { mergeRenderer } from '../../src/renderers/merge.ts';
import { engine } from '../support/engine.ts';
import { writeFiles } from '../support/scratch.ts';
import { butaneWith, embedding, ignitionOf, repository } from './repository.ts';

const TREE = butaneWith({ trees: [{ local: 'tree' }] });
const file = (text: string, mode = 0) => ({ kind: 'file', bytes: Buffer.from(text), mode });

async function embeddedTexts(files: Record<string, string>) {
  const source = (await repository(files).read()) as MergeSource;
  return source.files.map(({ local }) => String(Object(local?.files.get('x')).bytes));
}

it('looks beside each Butane file, or in the nearest filesDir', async () => {
  const files = {
    'shared/a.bu': embedding('x'),
    'shared/x': 'shared',
    'base/pool.yaml': 'filesDir: own',
    'base/a.bu': embedding('x'),
    'base/own/x': 'base',
    'pools/worker/a.bu': embedding('x'),
    'pools/worker/x': 'worker',
    'files/x': 'files',
  };
  const include = 'include: [../../shared, ../../base]\n';
  const withSettings = (text: string) =>
    embeddedTexts({ ...files, 'pools/worker/pool.yaml': text });
  expect(await withSettings(include)).toEqual(['shared', 'base', 'worker']);
  expect(await withSettings(`${include}filesDir: ../../files`)).toEqual(['files', 'base', 'files']);
});

it('neither merges an embedded file nor warns of it', async () => {
  const embeds = ['daemon.json', 'child.ign', 'etc/a.yaml'];
  const source = await repository({
    'pools/worker/a.bu': butaneWith({
      files: embeds.map((local) => ({ path: `/${local}`, contents: { local } })),
      trees: [{ local: 'tree/' }],
    }),
    ...Object.fromEntries(
      [...embeds, 'child.bu', 'tree/etc/b.json'].map((name) => [`pools/worker/${name}`, '{}']),
    ),
  }).read();
  expect(source).toMatchObject({ files: [{ name: 'a.bu' }] });
  expect(source).not.toHaveProperty('findings');
});

it('reads nothing for a Butane file that has been converted', async () => {
  const files = { 'pools/worker/a.bu': embedding('x'), 'pools/worker/a.ign': '{}' };
  expect(await embeddedTexts({ ...files, 'pools/worker/x': 'x' })).not.toContain('x');
});

it('reads a tree with its hidden files and modes, and does not follow its symlinks', async () => {
  const repo = repository(
    { 'pools/worker/a.bu': TREE, 'pools/worker/tree/bin/run': 'run', 'pools/worker/tree/.a': '' },
    { 'pools/worker/tree/link': '/etc' },
  );
  chmodSync(join(repo.root, 'pools/worker/tree/bin/run'), 0o755);
  execFileSync('mkfifo', [join(repo.root, 'pools/worker/tree/fifo')]);
  const { files } = (await repo.read()) as MergeSource;
  expect(Object.fromEntries(Object(files[0].local?.trees.get('tree')).entries)).toEqual({
    '.a': file(''),
    bin: { kind: 'folder' },
    'bin/run': file('run', 0o111),
    fifo: { kind: 'unreadable', reason: 'is not a regular file' },
    link: { kind: 'symlink', target: '/etc' },
  });
});

it("counts a tree towards the pool's size limit", async () => {
  const names = ['a', 'b'].map((name) => `pools/worker/tree/${name}`);
  const repo = repository({ 'pools/worker/a.bu': TREE, [names[0]]: '', [names[1]]: '' });
  for (const name of names) truncateSync(join(repo.root, name), MAX_CONFIG_BYTES);
  const message = "tree: takes the pool's files over the limit of 64 MiB";
  expect(await repo.read()).toMatchObject({ kind: 'invalid', message });
});

it('gives another render key for any change of a tree or of the order of includes', async () => {
  const repo = repository({ 'a.ign': '', 'b.ign': '', 'pools/worker/a.bu': TREE });
  const write = (name: string, text: string) => () =>
    writeFiles(repo.root, { [`pools/worker/${name}`]: text });
  const changes = [
    () => undefined,
    write('tree/a', 'one'),
    write('tree/a', 'two'),
    write('tree/b', ''),
    () => chmodSync(join(repo.root, 'pools/worker/tree/a'), 0o755),
    write('pool.yaml', 'include: [../../a.ign, ../../b.ign]'),
    write('pool.yaml', 'include: [../../b.ign, ../../a.ign]'),
  ];
  const keyNow = async () => mergeRenderer(engine).plan((await repo.read()) as MergeSource).key;
  const keys = new Set<string>();
  for (const change of changes) {
    change();
    keys.add(await keyNow());
  }
  expect(keys.size).toBe(changes.length);
  expect(keys).toContain(await keyNow());
});

it('does not take an embedded file of the same name for the converted config', async () => {
  const text = '# Set by Ignition: see the MachineConfig\nkind: Pod';
  const { config, findings } = await repository({
    'pools/worker/proxy.bu': embedding('proxy.yaml'),
    'pools/worker/proxy.yaml': text,
  }).render();
  expect(findings).toEqual([]);
  expect(config.storage.files[0].contents.source).toBe(`data:;base64,${btoa(text)}`);
});

it('still merges the configs that lie in a tree', async () => {
  const { words, findings } = await repository({
    'pools/worker/a.bu': butaneWith({ trees: [{ local: '.', path: '/opt' }] }),
    'pools/worker/b.bu': 'variant: fcos\nversion: 1.4.0\nkernel_arguments: {should_exist: [b]}',
    'pools/worker/c.ign': ignitionOf('c'),
    'pools/worker/daemon.json': '{}',
  }).render();
  expect({ words, findings }).toEqual({ words: ['b', 'c'], findings: [] });
});

it.each([
  ['base.bu', 'is Butane, which cannot be merged from here; list it under include'],
  ['base.ign', 'does not exist in the files directory'],
])('explains why a config cannot merge the local file %s', async (local, message) => {
  const ignition = { config: { merge: [{ local }] } };
  const { findings } = await repository({
    'pools/worker/a.bu': JSON.stringify({ variant: 'fcos', version: '1.4.0', ignition }),
    'pools/worker/base.bu': butaneWith({}),
  }).render();
  expect(findings).toEqual([expect.stringContaining(`merge[0].local: ${message}`)]);
});
