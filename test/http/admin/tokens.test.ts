import { beforeAll, describe, expect, test } from 'vitest';
import { digestOf } from '../../../src/base/digest.ts';
import { tokenId } from '../../../src/tokens/token.ts';
import { saying } from '../../support/configs.ts';
import { call } from '../../support/http.ts';
import { untilSuiteEnds } from '../../support/lifetime.ts';
import type { ServerProcess } from '../../support/server-process.ts';
import { newSite } from '../../support/site.ts';

const site = newSite({ 'a/a.ign': saying('a') }, untilSuiteEnds());
let server: ServerProcess;
beforeAll(async () => {
  server = await site.serve();
  await server.until('a');
});

/** As `curl -d` sends it. */
const post = (path: string, body?: string) =>
  call(`${server.urls.admin}/api/v1/pools/a${path}`, {
    method: 'POST',
    headers: {
      authorization: `Bearer ${server.adminToken}`,
      ...(body && { 'content-type': 'application/x-www-form-urlencoded' }),
    },
    body,
  });
const list = async () => (await server.api('GET /pools/a/tokens')).json.tokens;

test('a POST with no body takes the defaults', async () => {
  const [rotated, created] = [await post('/tokens/rotate'), await post('/tokens')];
  expect(created.headers['cache-control']).toBe('no-store');
  const [current, previous, node] = await list();
  expect(current.id).toBe(rotated.json.id);
  expect(Date.parse(previous.expiresAt) - Date.parse(current.issuedAt)).toBe(19_800_000);
  expect(node).toEqual({
    ...{ id: created.json.id, kind: 'node', state: 'live', hasConfig: false },
    issuedAt: expect.any(String),
  });
});

describe('a bad request changes nothing, and is told which field is at fault', () => {
  async function expectRefusal(path: string, body: string | undefined, field: string) {
    const before = await list();
    const { status, json } = await post(path, body);
    expect([status, json.detail]).toEqual([400, expect.stringContaining(field)]);
    expect(await list()).toEqual(before);
  }

  test.each([
    ['/tokens', '{"ttl": 60}', '"ttl"'],
    ['/tokens', '{"ttlSeconds": "60"}', 'ttlSeconds: '],
    ['/tokens', '{"ttlSeconds": 0}', 'ttlSeconds: '],
    ['/tokens', '{"ttlSeconds": 1e15}', 'ttlSeconds: must be at most ten years'],
    ['/tokens', '{"maxUses": -1}', 'maxUses: '],
    ['/tokens', '{"maxUses": 1.5}', 'maxUses: '],
    ['/tokens', '{"hostname": ""}', 'hostname: '],
    ['/tokens', '{"hostname": "a\\nb"}', 'hostname: '],
    ['/tokens', '{"config": []}', 'config: '],
    ['/tokens', '{"config": {}}', 'config:'],
    ['/tokens', '{"config": ""}', 'config: '],
    ['/tokens', '[]', 'body: '],
    ['/tokens', 'maxUses=1', 'body: not valid JSON'],
    ['/tokens?maxUses=1', undefined, '"maxUses"'],
    ['/tokens/rotate', '{"graceSeconds": null}', 'graceSeconds: '],
  ])('%s with %s', expectRefusal);

  test('a config nested past any stack', () =>
    expectRefusal('/tokens', `{"config":{"a":${'['.repeat(2e5)}${']'.repeat(2e5)}}}`, 'config'));

  test.each(['proxy:3128', 'socks5://proxy', 'http://', 'http://me:100%@proxy', 'http://me:a b@p'])(
    'the proxy %j, which a node cannot use',
    (url) =>
      expectRefusal(`/tokens/rotate?httpsProxy=${encodeURIComponent(url)}`, '', 'httpsProxy: '),
  );
});

test("a node config's warnings come as headers", async () => {
  const config = { ...JSON.parse(saying('b')), storge: {} };
  const { status, headers } = await server.api('POST /pools/a/tokens', { config });
  expect(status).toBe(201);
  expect(headers['pilotlight-warning']).toMatch(/^config:.*warning.*did you mean storage/);
});

test('each action and each reveal is one audit line, and a read is none', async () => {
  await server.api('DELETE /pools/a');
  await expect.poll(() => server.logs('audit').at(-1)?.action).toBe('deletePool');
  const before = server.logs('audit').length;

  const shown = tokenId(digestOf(await server.token('a')));
  const [rotated, created] = [await post('/tokens/rotate'), await post('/tokens')];
  await list();
  await server.api(`DELETE /pools/a/tokens/${created.json.id}`);
  await post('/tokens', '{');
  await server.api('GET /pools/a', undefined, 'wrong');

  const done = { who: 'admin-token', address: '127.0.0.1', pool: 'a', result: 'done' };
  await expect
    .poll(() => server.logs('audit').slice(before))
    .toMatchObject([
      { ...done, action: 'getUserData', tokenId: shown },
      { ...done, action: 'rotateToken', tokenId: rotated.json.id },
      { ...done, action: 'createToken', tokenId: created.json.id },
      { ...done, action: 'revokeToken', tokenId: created.json.id },
      { ...done, action: 'createToken', status: 400, result: 'BadRequest' },
      { action: 'getPool', pool: 'a', status: 401, result: 'Unauthorized' },
    ]);
});

test('bad tokens from an address cost a valid one from there nothing, and never get 429', async () => {
  const token = await server.token('a');
  for (let index = 0; index < 50; index++) {
    expect((await server.fetch(`wrong-${index}`)).status).toBe(401);
  }
  expect((await server.fetch(token)).status).toBe(200);
});
