import { expect } from 'vitest';
import { digestOf } from '../../../src/base/digest.ts';
import { tokenId } from '../../../src/tokens/token.ts';
import type { ServerProcess } from '../../support/server-process.ts';
import { waitUntil } from '../../support/wait-until.ts';

/** Servers on one store of either kind, which the tests of a file share. */
export interface Fleet {
  /** Two replicas, or the one server twice. */
  pair(): [ServerProcess, ServerProcess];
  /** Makes or changes a pool. `token` is a wish that only some stores grant. */
  put(pool: string, config: string, token?: string): Promise<void>;
  /** Kills every server with SIGKILL, and starts as many again. */
  crash(): Promise<void>;
  /** Whether the store holds a use of this node token that is neither confirmed nor given back. */
  hasOpenClaim(token: string): Promise<boolean>;
  /** All that the store keeps, as text. */
  stored(): Promise<string>;
  /** What the store tells others, such as Events, as text. */
  published(): Promise<string>;
}

/** What a fleet's servers are started with. */
export const FLEET_ARGS = ['--hold', '10m', '--log-level', 'debug'];

let pools = 0;

export const idOf = (token: string) => tokenId(digestOf(token));

export const times = <T>(count: number, make: (index: number) => T) =>
  Array.from({ length: count }, (_, index) => make(index));

/** A pool for one test, once every server has it in that state. Changes go through `a`. */
export async function newPool(fleet: Fleet, config: string, state = 'ready', token?: string) {
  const name = `pool-${++pools}`;
  const [a, b] = fleet.pair();
  await fleet.put(name, config, token);
  for (const server of [a, b]) await server.until(name, state);
  await waitUntil(
    'a token',
    async () => (await a.api(`GET /pools/${name}/user-data`)).status === 200,
  );

  async function change(route: string, status: number, body?: object) {
    const answer = await a.api(route, body);
    expect(answer.status, answer.text).toBe(status);
    return answer.json;
  }

  return {
    ...{ name, a, b },
    token: await a.token(name),
    create: (body?: object) => change(`POST /pools/${name}/tokens`, 201, body),
    rotate: (body?: object) => change(`POST /pools/${name}/tokens/rotate`, 200, body),
    revoke: (id: string) => change(`DELETE /pools/${name}/tokens/${id}`, 204),
    list: async (query = '') =>
      (await change(`GET /pools/${name}/tokens${query}`, 200)).tokens as Record<string, unknown>[],

    async edit(text: string) {
      const before = (await a.pool(name)).payload?.digest;
      await fleet.put(name, text);
      for (const server of [a, b]) {
        await expect.poll(async () => (await server.pool(name)).payload?.digest).not.toBe(before);
      }
    },
  };
}

export async function statusOf(server: ServerProcess, token: string, method = 'GET') {
  return (await server.fetch(token, { method })).status;
}

export async function renders(fleet: Fleet) {
  const counts = await Promise.all([...new Set(fleet.pair())].map((server) => server.renders()));
  return counts.reduce((sum, count) => sum + count);
}
