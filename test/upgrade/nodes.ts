import { expect } from 'vitest';
import { bootNode } from '../support/ignition.ts';
import type { ServerProcess } from '../support/server-process.ts';

type UserData = Awaited<ReturnType<ServerProcess['userData']>>;

/** Boots the real client, and gives its root. The user data is sent to `server`, whoever made it. */
export async function bootFrom(server: ServerProcess, userData: UserData) {
  const redirected = structuredClone(userData);
  const [reference] = redirected.ignition.config.merge;
  reference.source = server.urls.nodes + new URL(reference.source).pathname;
  const node = await bootNode(redirected);
  expect(node.code, node.log).toBe(0);
  return node;
}

/** Calls the admin API, and gives the answer of a call that succeeded. */
export async function change(server: ServerProcess, route: string, body?: object) {
  const { status, text, json } = await server.api(route, body);
  expect(status, text).toBeLessThan(300);
  return json;
}

/**
 * Rotates the pool's token and makes limited tokens through each replica, and boots with each new
 * token from each replica at once. Meanwhile, nodes keep booting with `earlier` user data.
 */
export async function bootWhileTokensChange(
  replicas: ServerProcess[],
  { pool, word, earlier }: { pool: string; word: string; earlier: UserData },
) {
  const boot = async (server: ServerProcess, userData: UserData) =>
    expect((await bootFrom(server, userData)).read('/etc/word')).toBe(word);
  const bootFromEach = (userData: UserData) =>
    Promise.all(replicas.map((server) => boot(server, userData)));

  async function rotateThrough(server: ServerProcess) {
    for (let round = 0; round < 2; round++) {
      const rotated = await change(server, `POST /pools/${pool}/tokens/rotate`, {});
      await bootFromEach(rotated.userData);
      const limited = await change(server, `POST /pools/${pool}/tokens`, { maxUses: 2 });
      await bootFromEach(limited.userData);
      for (const replica of replicas) {
        // 503 says that the last use is not confirmed yet.
        expect([401, 503]).toContain((await replica.fetch(limited.token)).status);
      }
    }
  }

  let changing = true;
  const changes = Promise.all(replicas.map(rotateThrough)).finally(() => (changing = false));
  async function keepBooting() {
    while (changing) await bootFromEach(earlier);
  }
  await Promise.all([changes, keepBooting()]);
}
