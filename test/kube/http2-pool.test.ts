import { once } from 'node:events';
import { createSecureServer, type ServerHttp2Stream } from 'node:http2';
import type { AddressInfo } from 'node:net';
import { describe, expect, it, onTestFinished } from 'vitest';
import type { KubeClient } from '../../src/kube/client.ts';
import { newChain } from '../tls/pki.ts';
import { API_SERVER_PROGRAMS } from '../support/api-server.ts';
import type { Rule } from '../support/kube-accounts.ts';
import { findPrograms } from '../support/programs.ts';
import { startUpstream } from '../support/upstream.ts';
import { useCluster } from './cluster.ts';
import { clientOf, kubeconfigText, reply } from './scripted-server.ts';

const EVENT = { type: 'ADDED', object: { metadata: { name: 'new', resourceVersion: '2' } } };

/** Opens a watch that lasts an hour. `next` gives the name in its next event. */
async function openWatch(client: KubeClient, signal: AbortSignal, resourceVersion = '1') {
  const secrets = client.resource('secrets');
  let onOpen!: () => void;
  const opened = new Promise<void>((resolve) => (onOpen = resolve));
  const options = { resourceVersion, timeoutSeconds: 3600, multiplexed: true };
  const events = secrets.watch({ ...options, signal, onOpen });
  const next = (async () => {
    for await (const { type, object } of events) if (type === 'ADDED') return object.metadata.name;
  })();
  await Promise.race([opened, next]);
  return { next };
}

describe.skipIf(!(await findPrograms(...API_SERVER_PROGRAMS)))('multiplexed watches', () => {
  const cluster = useCluster();

  async function setUp({ rules, watchSeconds }: { rules?: Rule[]; watchSeconds?: number } = {}) {
    const { join, secrets } = await cluster(rules);
    const { client, relay, signal } = await join({ watchSeconds });
    const { metadata } = await secrets.create({ metadata: { name: 'old' } });
    return { relay, secrets, watch: () => openWatch(client, signal, metadata.resourceVersion) };
  }

  it('share connections, with no more on one than the API server allows', async () => {
    const { relay, secrets, watch } = await setUp();
    const watches = [];
    while (watches.length < 250) {
      watches.push(...(await Promise.all(Array.from({ length: 25 }, watch))));
    }
    await secrets.create({ metadata: { name: 'new' } });
    expect(await Promise.all(watches.map(({ next }) => next))).toEqual(Array(250).fill('new'));
    expect(relay.connections).toBe(3);
  });

  it('fail when their connection falls silent, and then get a new one', async () => {
    const { relay, secrets, watch } = await setUp({ watchSeconds: 6 });
    const silenced = await watch();
    relay.silence();
    await relay.recover();
    await expect(silenced.next).rejects.toThrow('Unreachable: the server did not answer a ping');

    const { next } = await watch();
    await secrets.create({ metadata: { name: 'new' } });
    expect(await next).toBe('new');
  });

  it('fail when their connection is cut, or none can be made', async () => {
    const { relay, watch } = await setUp();
    const { next } = await watch();
    const failed = expect(next).rejects.toMatchObject({ reason: 'Unreachable' });
    await relay.refuse();
    await failed;
    await expect(watch()).rejects.toThrow(/Unreachable: connect ECONNREFUSED/);
  });

  it('pass on a refusal, and leave no connection open afterwards', async () => {
    const rules = [{ apiGroups: [''], resources: ['secrets'], verbs: ['get'] }];
    const { relay, watch } = await setUp({ rules, watchSeconds: 6 });
    await expect(watch()).rejects.toMatchObject({ status: 403 });
    await expect.poll(() => [relay.connections, relay.openConnections]).toEqual([1, 0]);
  });
});

describe('a multiplexed watch on a scripted server', () => {
  async function serve(onStream: (stream: ServerHttp2Stream) => void, watchSeconds?: number) {
    const server = createSecureServer((await newChain()).pair).on('stream', (stream) => {
      onStream(stream.on('error', () => undefined));
    });
    await once(server.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => void server.close());
    const url = `https://127.0.0.1:${(server.address() as AddressInfo).port}`;
    return clientOf(kubeconfigText(url), { watchSeconds });
  }

  it('leaves a connection that cannot be pinged after a GOAWAY', async () => {
    const { client, signal } = await serve((stream) => {
      stream.respond({ ':status': 200 });
      stream.write('\n', () => stream.session.goaway());
    }, 4);
    const { next } = await openWatch(client, signal);
    await expect(next).rejects.toThrow('did not answer a ping');
  });

  it('is sent again on a new connection after a 429', async () => {
    const sessions = new Set();
    const { client, signal } = await serve((stream) => {
      const isFirstConnection = sessions.add(stream.session).size === 1;
      stream.respond({ ':status': isFirstConnection ? 429 : 200, 'retry-after': '0' });
      stream.end(JSON.stringify(EVENT));
    });
    expect(await (await openWatch(client, signal)).next).toBe('new');
  });
});

describe('a multiplexed watch through a gateway', () => {
  async function gateway(cluster = {}) {
    const { url, requests } = await startUpstream((_, response) => reply(response, 200, EVENT), {
      tls: (await newChain()).pair,
    });
    return { requests, ...(await clientOf(kubeconfigText(url, undefined, cluster))) };
  }

  it('uses HTTP/1.1 if the gateway speaks nothing else', async () => {
    const { client, signal, requests } = await gateway();
    expect(await (await openWatch(client, signal)).next).toBe('new');
    expect(requests.map(({ headers }) => headers.authorization)).toEqual(['Bearer the-token']);
  });

  it('sends nothing if the certificate is not trusted', async () => {
    const { client, signal, requests } = await gateway({ 'insecure-skip-tls-verify': false });
    await expect(openWatch(client, signal)).rejects.toThrow(/Unreachable: .*certificate/);
    expect(requests).toEqual([]);
  });
});
