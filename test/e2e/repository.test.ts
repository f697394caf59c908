import { chmodSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { embedding } from '../pools/repository.ts';
import { bootNode } from '../support/ignition.ts';
import { newSite } from '../support/site.ts';

const HEADER = 'variant: fcos\nversion: 1.4.0\n';

test('the real client boots from a Butane pool with a tree and an include, and gets edits', async () => {
  const site = newSite({
    'worker/pool.yaml': 'include: [../../shared]\nfilesDir: ../../files',
    'worker/10-tree.bu': `${HEADER}storage:
  trees: [{ local: tree, path: /opt }]
  files: [{ path: /etc/role, contents: { inline: worker } }]`,
    '../shared/90-base.bu': `${HEADER}storage:
  files:
    - { path: /etc/role, contents: { inline: shared } }
    - { path: /etc/motd, contents: { local: motd } }`,
    '../files/motd': 'hello',
    '../files/tree/bin/run': '#!/bin/sh',
  });
  chmodSync(join(site.dir, 'files/tree/bin/run'), 0o755);
  symlinkSync('run', join(site.dir, 'files/tree/bin/alias'));
  const server = await site.serve();
  const { digest, warnings } = (await server.until('worker')).payload;
  expect(warnings).toEqual([]);

  const userData = await server.userData('worker');
  const node = await bootNode(userData);
  expect(node.code).toBe(0);
  expect(['/etc/role', '/etc/motd'].map(node.read)).toEqual(['worker', 'hello']);
  expect(node.root.get('/opt/bin/run')).toMatchObject({ kind: 'file', mode: 0o755 });
  expect(node.root.get('/opt/bin/alias')).toMatchObject({ kind: 'link', target: 'run' });

  site.write({ '../files/tree/new/file': 'new' });
  await expect.poll(async () => (await server.pool('worker')).payload.digest).not.toBe(digest);
  expect((await bootNode(userData)).read('/opt/new/file')).toBe('new');
});

test("a server's pools reach --include-root, but not its state or its token file", async () => {
  const outside = [newSite({ a: 'one' }).pools, newSite({ a: 'two' }).pools];
  const reading = (pool: string, filesDir: string, local: string) => ({
    [`${pool}/pool.yaml`]: `filesDir: ${filesDir}`,
    [`${pool}/a.bu`]: embedding(local),
  });
  const token = 'a-long-enough-admin-token-for-this-test';
  const site = newSite({
    '../admin-token': token,
    '../state/tls/old.key': 'key',
    ...reading('state', '../..', 'state/tls/old.key'),
    ...reading('token', '../..', 'admin-token'),
    ...reading('first', outside[0], 'a'),
    ...reading('second', outside[1], 'a'),
  });
  const roots = outside.map((root) => `--include-root=${root}`);
  const server = await site.serve('--admin-token-file=admin-token', ...roots);
  server.adminToken = token;
  for (const pool of ['first', 'second']) await server.until(pool);
  for (const pool of ['state', 'token']) {
    expect(JSON.stringify(await server.until(pool, 'failed'))).toContain('no pool may read');
  }
});
