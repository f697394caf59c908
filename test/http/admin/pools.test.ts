import { beforeAll, expect, test } from 'vitest';
import { digestOf } from '../../../src/base/digest.ts';
import { saying } from '../../support/configs.ts';
import { call } from '../../support/http.ts';
import { untilSuiteEnds } from '../../support/lifetime.ts';
import type { ServerProcess } from '../../support/server-process.ts';
import { newSite } from '../../support/site.ts';

const site = newSite({ 'b/a.ign': saying('b'), 'a/a.ign': saying('a') }, untilSuiteEnds());
let server: ServerProcess;
beforeAll(async () => {
  server = await site.serve();
  for (const pool of ['a', 'b']) await server.until(pool);
});

const statusFor = async (token: string) => (await server.fetch(token)).status;
const rotate = async (body?: object) =>
  (await server.api('POST /pools/b/tokens/rotate', body)).json;

test('pools are listed by name, each with the payload that nodes get', async () => {
  const { bytes } = await server.fetch(await server.token('a'));
  const payload = { digest: digestOf(bytes), bytes: bytes.length, spec: '3.2.0' };
  expect((await server.api('GET /pools')).json.pools).toMatchObject([
    { name: 'a', state: 'ready', renderer: 'merge', payload },
    { name: 'b' },
  ]);
});

test.each([
  'GET /pools',
  'GET /pools/a',
  'GET /pools/a/user-data',
  'DELETE /pools/a',
  'POST /pools/a/render',
  'POST /pools/a/tokens/rotate',
])("%s takes neither a pool's token nor none", async (route) => {
  for (const credential of ['', await server.token('a')]) {
    const { status, headers } = await server.api(route, undefined, credential);
    expect(status).toBe(401);
    expect(headers['content-type']).toMatch(/^application\/problem\+json/);
  }
});

test('the admin token fetches no payload, and the node listener has no admin routes', async () => {
  expect(await statusFor(server.adminToken)).toBe(401);
  for (const path of ['/api/v1/pools', '/metrics']) {
    expect((await server.fetch(server.adminToken, { path })).status).toBe(404);
  }
});

test.each([
  ['GET /pools/none', undefined, 404, 'none'],
  ['GET /nothing', undefined, 404, 'no such route'],
  ['GET /pools/a/user-data?compress=maybe', undefined, 400, 'compress'],
  ['POST /pools/a/tokens/rotate', { graceSeconds: -1 }, 400, 'graceSeconds'],
  ['POST /pools/a/tokens/rotate', { grace: 1 }, 400, '"grace"'],
])('%s with the body %j is a problem', async (route, body, status, detail) => {
  const answer = await server.api(route, body);
  expect(answer).toMatchObject({
    status,
    json: { status, detail: expect.stringContaining(detail) },
  });
});

test('a body over 1 MiB is refused by its length', async () => {
  const headers = { authorization: `Bearer ${server.adminToken}`, 'content-length': '1048577' };
  const url = `${server.urls.admin}/api/v1/pools/a/tokens/rotate`;
  expect(await call(url, { method: 'POST', headers, body: '{' })).toMatchObject({
    status: 413,
    json: { detail: 'the body is 1048577 bytes, over the limit of 1 MiB' },
  });
});

test('a render on request runs once more', async () => {
  const before = await server.renders();
  expect((await server.api('POST /pools/a/render')).status).toBe(202);
  await server.until('a');
  expect(await server.renders()).toBe(before + 1);
});

test('a rotated token works for its own grace period, and no longer', async () => {
  const first = await server.token('b');
  const second = await rotate();
  expect(second.userData).toEqual(await server.userData('b'));
  const third = await rotate({ graceSeconds: 0 });
  expect(await statusFor(second.token)).toBe(401);

  const fourth = await rotate({ graceSeconds: 1 });
  await expect.poll(() => statusFor(third.token)).toBe(401);
  expect([await statusFor(first), await statusFor(fourth.token)]).toEqual([200, 200]);
  expect(await server.metric('ign_server_token_rotation_total')).toBe(3);
});
