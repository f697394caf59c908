import { linkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { inspect } from 'node:util';
import { describe, expect, it } from 'vitest';
import { PathGuard } from '../../../src/stores/directory/read-limits.ts';
import { butaneWith, embedding, ignitionOf, repository } from '../../pools/repository.ts';
import { writeFiles } from '../../support/scratch.ts';

const SECRET = ignitionOf('hunter2');
const TARGETS = [
  ['the state directory', 'state', "server's state or keys"],
  ['a key file', 'keys', "server's state or keys"],
  ['.git', '.git', 'part of .git'],
  ['a file beside the repository', '../host', '--include-root'],
];

/** The pool's files for each way to reach `secret.ign` in a folder. */
const KEYS: Record<string, (folder: string) => Record<string, string>> = {
  'include of a file': (folder) => ({ 'pool.yaml': `include: [${folder}/secret.ign]` }),
  'include of a folder': (folder) => ({ 'pool.yaml': `include: [${folder}]` }),
  resources: (folder) => ({ 'kustomization.yaml': `resources: [${folder}/secret.ign]` }),
  local: (folder) => ({ 'pool.yaml': `filesDir: ${folder}`, 'a.bu': embedding('secret.ign') }),
  trees: (folder) => ({
    'pool.yaml': `filesDir: ${folder}`,
    'a.bu': butaneWith({ trees: [{ local: '.' }] }),
  }),
};

function site(folder: string, links: Record<string, string> = {}) {
  const repo = repository(
    { [`${folder}/secret.ign`]: SECRET },
    { 'pools/worker/link': `../../${folder}`, ...links },
  );
  const limits = {
    stateDir: join(repo.root, 'state'),
    secretFiles: [join(repo.root, 'keys/secret.ign')],
  };
  return {
    ...repo,
    /** Everything that was read, as text. */
    async readWith(files: Record<string, string>, more = {}) {
      writeFiles(join(repo.root, 'pools/worker'), files);
      const source = await repo.read('worker', { ...limits, ...more });
      const bytes = JSON.stringify(source, (_, value) => {
        if (value instanceof Map) return [...value];
        return value?.type === 'Buffer' ? Buffer.from(value.data).toString() : value;
      });
      return bytes + inspect(source);
    },
  };
}

function expectRefusal(text: string, cause: string) {
  expect(text).toContain(cause);
  expect(text).not.toContain('hunter2');
}

describe.each(TARGETS)('%s', (_, folder, cause) => {
  it.each(Object.keys(KEYS))('is closed to %s, by .., absolute path and symlink', async (key) => {
    const { root, readWith } = site(folder);
    for (const path of [`../../${folder}`, join(root, folder), 'link']) {
      expectRefusal(await readWith(KEYS[key](path)), cause);
    }
  });

  it('is closed to a symlink among included or embedded files', async () => {
    const links = { 'shared/a.ign': `../${folder}/secret.ign` };
    expectRefusal(
      await site(folder, links).readWith(KEYS['include of a folder']('../../shared')),
      cause,
    );
    expectRefusal(await site(folder).readWith({ 'a.bu': embedding('link/secret.ign') }), cause);
    const tree = butaneWith({ trees: [{ local: 'link' }] });
    expectRefusal(await site(folder).readWith({ 'a.bu': tree }), cause);
  });
});

describe.each(TARGETS.slice(0, 2))('%s', (_, folder, cause) => {
  it('is closed to a config that is a symlink, and to caFile', async () => {
    const linked = site(folder, { 'pools/worker/a.ign': 'link/secret.ign' });
    expectRefusal(await linked.readWith({}), cause);
    const settings = 'url: https://a.test\ncaFile: link/secret.ign';
    expectRefusal(await site(folder).readWith({ 'pool.yaml': settings }), cause);
  });

  it('is closed to a tree that holds it, even below --include-root', async () => {
    const { root, readWith } = site(folder);
    expectRefusal(await readWith(KEYS.trees('../..'), { includeRoots: [root] }), cause);
  });
});

it('closes a hard link to a key file, and a pool that is a link into the state directory', async () => {
  const keys = site('keys');
  linkSync(join(keys.root, 'keys/secret.ign'), join(keys.root, 'copy.ign'));
  expectRefusal(await keys.readWith({ 'pool.yaml': 'include: [../../copy.ign]' }), 'or keys');
  const { root, read } = site('state', { 'pools/other': '../state' });
  expectRefusal(inspect(await read('other', { stateDir: join(root, 'state') })), 'or keys');
});

it.each(Object.keys(KEYS))('opens a folder to %s with --include-root', async (key) => {
  const { root, readWith } = site('../host');
  const includeRoots = [join(dirname(root), 'host')];
  expect(await readWith(KEYS[key]('../../../host'), { includeRoots })).toContain('hunter2');
});

it('does not tell whether a path outside the limits exists', async () => {
  const text = await site('../host').readWith({ 'pool.yaml': 'include: [../../../host/no/a.ign]' });
  expectRefusal(text, '--include-root');
});

it("serves a pool's own config that is a symlink to anywhere else", async () => {
  const { render } = site('../host', { 'pools/worker/a.ign': 'link/secret.ign' });
  expect((await render()).words).toEqual(['hunter2']);
});

it('serves a checkout that lies inside the state directory', async () => {
  const { root, render } = repository(
    {
      'shared/a.ign': ignitionOf('shared'),
      'releases/2/pool.yaml': 'include: [../../shared]',
      'releases/2/a.ign': ignitionOf('own'),
    },
    { 'pools/worker': '../releases/2' },
  );
  expect((await render('worker', { stateDir: root })).words).toEqual(['shared', 'own']);
});

it.each(['admin-token', 'tls/ca.key', 'records/a.json', 'blobs/a', 'collection-a/b.json'])(
  'closes %s when the state directory is --pools or holds it',
  async (name) => {
    for (const state of ['pools', '.']) {
      const { root, readWith } = site('keys');
      const stateDir = writeFiles(join(root, state), { [name]: SECRET });
      const files = { 'pool.yaml': `filesDir: ${stateDir}`, 'a.bu': embedding(name) };
      expectRefusal(await readWith(files, { stateDir }), 'or keys');
    }
  },
);

it('does not open what is above a checkout whose pools folder is a link upwards', async () => {
  const files = { 'worker/pool.yaml': 'include: [../../host.ign]', '../host.ign': SECRET };
  expectRefusal(inspect(await repository(files, { pools: '.' }).read()), '--include-root');
});

it('opens the parent of the folder that --pools is a link to', async () => {
  const { render } = repository(
    { '../site/pools/worker/pool.yaml': 'include: [../../a.ign]', '../site/a.ign': SECRET },
    { pools: '../site/pools' },
  );
  expect((await render()).words).toEqual(['hunter2']);
});

it('does not open the whole host when --pools is directly below /', async () => {
  const guard = new PathGuard({ poolsDir: '/pools' }, '/pools/worker');
  expect(await guard.whyOutside('/etc/a.ign')).toContain('outside');
  expect(await guard.whyOutside('/pools/worker/a.ign')).toBeUndefined();
});
