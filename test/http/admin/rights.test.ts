import fastify from 'fastify';
import { expect, it } from 'vitest';
import { adminApi } from '../../../src/http/admin/api.ts';
import { Authenticator } from '../../../src/http/admin/authenticator.ts';
import { ALL_NAMESPACES, type Login } from '../../../src/http/admin/login.ts';
import type { Route } from '../../../src/http/admin/route.ts';
import { addressOfPool } from '../../../src/pools/ignition-pool/name.ts';
import { PoolIndex } from '../../../src/pools/pool-index.ts';
import type { Pool } from '../../../src/pools/pool.ts';
import { captureLog } from '../../support/log.ts';

const POOLS = ['web', 'a:web', 'b:web'];

/** The credential is the one namespace in which the caller has rights, or `all`. */
const login: Login = async (name) => {
  const has = (namespace: string) =>
    name === 'all' || (namespace !== ALL_NAMESPACES && namespace === name);
  return {
    name,
    may: async (_access, namespace = 'own') => has(namespace),
    allowedAmong: async (_access, namespaces) => namespaces.filter(has),
  };
};

/** Serves one route, which answers with the visible pools, and calls it as each kind of caller. */
async function answers(
  route: Pick<Route, 'path' | 'filtered'>,
  url: string,
  selector = true,
  more: string[] = [],
) {
  const index = new PoolIndex();
  for (const name of POOLS) index.putPool({ name, keyring: { previous: [] } } as unknown as Pool);
  const handle: Route['handle'] = async ({ visible }) => POOLS.filter((await visible()).hasPool);
  const app = fastify();
  adminApi(app, {
    routes: [
      { action: '', summary: '', method: 'GET', access: 'read', status: 200, handle, ...route },
    ],
    authenticator: new Authenticator([login], index),
    store: { index, namespaces: () => ['a', 'b', 'empty'] },
    namespaceOf: selector ? (pool = '') => addressOfPool(pool, 'own').namespace : undefined,
    log: captureLog().log,
  });
  const result: Record<string, unknown> = {};
  for (const caller of ['all', 'own', 'a', 'nobody', ...more]) {
    const headers = { authorization: `Bearer ${caller}` };
    const answer = await app.inject({ url: `/api/v1${url}`, headers });
    result[caller] = answer.statusCode === 200 ? answer.json() : answer.statusCode;
  }
  return result;
}

it('lets only a caller with the right everywhere use a route that says nothing of namespaces', async () => {
  const refused = { own: 403, a: 403, nobody: 403 };
  expect(await answers({ path: '/new' }, '/new')).toEqual({ all: POOLS, ...refused });
  expect(await answers({ path: '/new' }, '/new?pool=a:web')).toMatchObject(refused);
});

it.each(['a:web', 'a%3Aweb', 'a:none'])(
  "checks the pool %s in its namespace, not the server's",
  async (pool) => {
    expect(await answers({ path: '/new/:pool' }, `/new/${pool}`)).toEqual({
      all: POOLS,
      own: 403,
      a: ['a:web'],
      nobody: 403,
    });
  },
);

it("takes no team's right for a name without a namespace, or with an empty one", async () => {
  expect(await answers({ path: '/new/:pool' }, '/new/web')).toMatchObject({ own: ['web'], a: 403 });
  expect(await answers({ path: '/new/:pool' }, '/new/:a:web')).toMatchObject({ own: 403, a: 403 });
});

it('tells a filtered route what each caller may see', async () => {
  expect(await answers({ path: '/new', filtered: true }, '/new')).toEqual({
    all: POOLS,
    own: ['web'],
    a: ['a:web'],
    nobody: 403,
  });
});

it('gives a team that has no pool yet an empty list', async () => {
  expect((await answers({ path: '/new', filtered: true }, '/new', true, ['empty'])).empty).toEqual(
    [],
  );
});

it("lets a right in the server's namespace cover everything, without a selector", async () => {
  const expected = { all: POOLS, own: POOLS, a: 403, nobody: 403 };
  expect(await answers({ path: '/new' }, '/new', false)).toEqual(expected);
  expect(await answers({ path: '/new', filtered: true }, '/new', false)).toEqual(expected);
  expect(await answers({ path: '/new/:pool' }, '/new/a:web', false)).toEqual(expected);
});
