import type { ServerResponse } from 'node:http';
import { describe, expect, it } from 'vitest';
import { Informer } from '../../../src/kube/informer.ts';
import { SecretCache } from '../../../src/stores/kubernetes/secret-cache.ts';
import { reply, scripted } from '../../kube/scripted-server.ts';

const secret = (name: string, version: number, token = name) => ({
  metadata: { name, uid: name, resourceVersion: String(version) },
  data: { token },
});

/** A cache on a server whose watches neither fail nor deliver, as when etcd is behind them. */
async function setUp() {
  const etcd = { version: 90, items: [secret('old', 90)] };
  const watches: ServerResponse[] = [];
  const server = await scripted(({ url = '' }, response) => {
    const { pathname, searchParams } = new URL(url, 'http://server.test');
    if (searchParams.has('watch')) {
      response.flushHeaders();
      watches.push(response);
    } else if (pathname.endsWith('s')) {
      reply(response, 200, { metadata: { resourceVersion: `${etcd.version}` }, items: etcd.items });
    } else {
      const found = etcd.items.find(({ metadata }) => pathname.endsWith(`/${metadata.name}`));
      reply(response, found ? 200 : 404, found ?? { reason: 'NotFound' });
    }
  });
  const cache = new SecretCache(server.secrets, {
    keep: () => true,
    onChange() {},
    log: server.log,
  });
  await cache.start(server.signal);
  await expect.poll(() => watches).toHaveLength(1);
  const restore = (version: number, ...items: typeof etcd.items) =>
    Object.assign(etcd, { version, items });
  return { ...server, cache, watches, restore };
}

describe('after etcd is restored under a watch that does not fail', () => {
  it.each([
    ['is still behind', 20],
    ['has caught up', 95],
  ])('a sync finds a new Secret when the version %s', async (_title, version) => {
    const { cache, restore } = await setUp();
    restore(version, secret('new', 20));
    await cache.sync();
    expect([cache.get('old'), cache.get('new')]).toEqual([undefined, secret('new', 20)]);
  });

  it('a version that was given out twice is read again', async () => {
    const { cache, restore } = await setUp();
    restore(91, secret('old', 90, 'changed'), secret('new', 20));
    await cache.sync();
    expect(cache.get('old')?.data).toEqual({ token: 'changed' });
  });

  it('every informer of the client lists again when the watch is renewed', async () => {
    const { cache, client, watches, restore, log, logged, signal } = await setUp();
    const other = new Informer(client.resource('configmaps'), { onChange() {}, log });
    await other.start(signal);
    restore(20, secret('new', 20));
    // A watch that ends at once counts as failed, and would cause a list by itself.
    setTimeout(() => watches[0]?.end(), 1000);
    await expect
      .poll(() => [cache.get('old'), other.names()], { timeout: 5000 })
      .toEqual([undefined, ['new']]);
    expect(logged('watch lost')).toEqual([]);
  });
});
