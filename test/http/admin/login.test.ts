import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { saying } from '../../support/configs.ts';
import { call } from '../../support/http.ts';
import { freePort } from '../../support/ports.ts';
import { writeFiles } from '../../support/scratch.ts';
import { ServerProcess } from '../../support/server-process.ts';
import { newSite } from '../../support/site.ts';

const POOLS = { 'a/a.ign': saying('a') };

test('--admin-token-file is followed, and lets in nobody while empty, gone or a node token', async () => {
  const site = newSite(POOLS);
  const write = (text: string) => writeFiles(site.dir, { secret: text });
  write('first\n');
  const server = await site.serve('--admin-token-file', 'secret');
  const status = async (token: string) => (await server.api('GET /pools', undefined, token)).status;
  expect(await status('first')).toBe(200);

  write('second');
  expect([await status('first'), await status('second')]).toEqual([401, 200]);
  server.adminToken = 'second';
  await server.until('a');
  const { token } = (await server.api('POST /pools/a/tokens')).json;
  write(token);
  expect(await status(token)).toBe(401);

  write('\n');
  expect([await status(''), await status('second')]).toEqual([401, 503]);
  rmSync(join(site.dir, 'secret'));
  expect(await status('second')).toBe(503);
  write('third');
  expect(await status('third')).toBe(200);
});

test('failed logins end in 429, which a forged address does not escape', async () => {
  const site = newSite(POOLS);
  const server = await site.serve();
  const guess = (index: number) =>
    call(`${server.urls.admin}/api/v1/pools`, {
      headers: { authorization: `Bearer guess-${index}`, 'x-forwarded-for': `192.0.2.${index}` },
    });
  for (let index = 0; index < 10; index++) expect((await guess(index)).status).toBe(401);
  expect(await guess(10)).toMatchObject({ status: 429, headers: { 'retry-after': '60' } });
  expect(await site.cli('token', 'list', 'a')).toMatchObject({
    code: 1,
    stderr: 'pilotlight: too many failed logins; wait a minute\n',
  });
});

test.each([
  [['--trust-proxy'], '198.51.100.2'],
  [['--trust-proxy', '127.0.0.1,198.51.100.0/24'], '192.0.2.1'],
  [['--trust-proxy', '198.51.100.0/24'], '127.0.0.1'],
  [[], '127.0.0.1'],
])('with %j, the audit and the last use have the address %s', async (args, address) => {
  const server = await newSite(POOLS).serve(...args);
  await server.until('a');
  const headers = { 'x-forwarded-for': '192.0.2.1, 198.51.100.2' };
  await server.fetch(await server.token('a'), { headers });
  await call(`${server.urls.admin}/api/v1/pools`, { headers });

  await expect.poll(() => server.logs('audit').at(-1)).toMatchObject({ status: 401, address });
  const { tokens } = (await server.api('GET /pools/a/tokens')).json;
  expect(tokens).toMatchObject([{ lastUsedFrom: address }]);
});

test('the audit is kept at --log-level error', async ({ onTestFinished }) => {
  const { dir } = newSite(POOLS);
  const admin = `127.0.0.1:${await freePort()}`;
  const args = ['--pools', 'pools', '--admin-addr', admin, '--log-level', 'error'];
  const server = new ServerProcess(args, { cwd: dir });
  onTestFinished(() => server.child.kill());
  await expect.poll(async () => (await call(`http://${admin}/api/v1/pools`)).status).toBe(401);
  await expect.poll(() => server.logs()).toMatchObject([{ msg: 'audit', status: 401 }]);
});
