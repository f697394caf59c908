import { renameSync, rmSync, symlinkSync } from 'node:fs';
import type { ServerResponse } from 'node:http';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { saying, wordIn } from '../support/configs.ts';
import { untilSuiteEnds } from '../support/lifetime.ts';
import type { ServerProcess } from '../support/server-process.ts';
import { newSite, poolAt } from '../support/site.ts';
import { startUpstream } from '../support/upstream.ts';

const site = newSite({}, untilSuiteEnds());
let server: ServerProcess;
beforeAll(async () => void (server = await site.serve()));

const word = async (token: string) => wordIn((await server.fetch(token)).text);

async function addPool(name: string) {
  site.write({ [`${name}/a.ign`]: saying(name) });
  await server.until(name);
  return server.token(name);
}

test('a new pool is served, and follows edits in place and by rename', async () => {
  const token = await addPool('edited');
  expect(await word(token)).toBe('edited');
  site.write({ 'edited/a.ign': saying('in place') });
  await expect.poll(() => word(token)).toBe('in place');
  site.write({ 'edited/.a.swp': saying('renamed') });
  renameSync(join(site.pools, 'edited/.a.swp'), join(site.pools, 'edited/a.ign'));
  await expect.poll(() => word(token)).toBe('renamed');
});

test('a pool follows the symlink swap of a ConfigMap', async () => {
  const at = (name: string) => join(site.pools, 'mounted', name);
  site.write({ 'mounted/..v1/a.ign': saying('one'), 'mounted/..v2/a.ign': saying('two') });
  symlinkSync('..v1', at('..data'));
  symlinkSync('..data/a.ign', at('a.ign'));
  await server.until('mounted');
  const token = await server.token('mounted');
  expect(await word(token)).toBe('one');
  symlinkSync('..v2', at('..next'));
  renameSync(at('..next'), at('..data'));
  await expect.poll(() => word(token)).toBe('two');
});

test('a missing pool keeps its token until it is deleted', async () => {
  const token = await addPool('gone');
  const remove = () => rmSync(join(site.pools, 'gone'), { recursive: true });
  expect((await server.api('DELETE /pools/gone')).status).toBe(409);

  remove();
  await server.until('gone', 'missing');
  expect((await server.fetch(token)).status).toBe(503);
  expect(await addPool('gone')).toBe(token);
  expect(await word(token)).toBe('gone');

  remove();
  await server.until('gone', 'missing');
  expect((await site.cli('pool', 'delete', 'gone')).code).toBe(0);
  expect((await server.fetch(token)).status).toBe(401);
  expect(await server.metrics()).not.toContain('"gone"');
});

test('a bad pool fails alone, and a bad edit leaves the last good payload', async () => {
  const token = await addPool('good');
  site.write({ 'bad/a.ign': '{"ignition":' });
  const { failure } = await server.until('bad', 'failed');
  expect(failure).toMatchObject({
    code: 'InvalidConfig',
    message: expect.stringMatching(/a\.ign/),
  });
  expect((await server.fetch(await server.token('bad'))).status).toBe(503);
  expect((await server.pool('good')).state).toBe('ready');

  site.write({ 'good/a.ign': '{"ignition":', 'bad/a.ign': saying('mended') });
  await expect
    .poll(() => server.pool('good'))
    .toMatchObject({ state: 'stale', failure: { code: 'InvalidConfig' } });
  expect(await word(token)).toBe('good');
  await server.until('bad');
});

test('bad output of an upstream is never served, and is retried', async () => {
  const faults: Record<string, (response: ServerResponse) => void> = {
    empty: (response) => response.end(),
    html: (response) => response.end('<html>Sign in</html>'),
    invalid: (response) => response.end('{}'),
    cut: (response) => {
      response.writeHead(200, { 'content-length': 9999 });
      response.write(saying('cut'), () => response.destroy());
    },
  };
  let mended = false;
  const upstream = await startUpstream(({ url = '' }, response) =>
    mended ? response.end(saying('mended')) : faults[url.split('/')[1]](response),
  );
  const names = Object.keys(faults);
  for (const name of names)
    site.write({ [`${name}/pool.yaml`]: poolAt(`${upstream.url}/${name}`) });

  for (const name of names) {
    expect((await server.until(name, 'failed')).failure.code, name).toBe('InvalidPayload');
    expect((await server.fetch(await server.token(name))).status, name).toBe(503);
  }
  mended = true;
  for (const name of names) await server.until(name);
  expect(await word(await server.token('cut'))).toBe('mended');
});

test('a hung render blocks no other pool, and is aborted when its pool goes', async () => {
  const upstream = await startUpstream(() => {});
  site.write({ 'hung/pool.yaml': poolAt(upstream.url) });
  await expect.poll(() => upstream.requests).toHaveLength(1);
  expect(await word(await addPool('other'))).toBe('other');
  rmSync(join(site.pools, 'hung'), { recursive: true });
  await expect.poll(() => upstream.requests[0].socket.destroyed).toBe(true);
});
