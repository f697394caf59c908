import type { RequestListener } from 'node:http';
import { expect, onTestFinished, test } from 'vitest';
import { peerRoute } from '../../src/http/peers.ts';
import { Listener } from '../../src/net/listener.ts';
import { gatherer, type Peer, type Replicas } from '../../src/net/peer-client.ts';
import type { Observations } from '../../src/nodes/observations.ts';
import { call } from '../support/http.ts';
import { captureLog } from '../support/log.ts';
import { startUpstream } from '../support/upstream.ts';
import { newChain } from '../tls/pki.ts';

/** A replica that has seen a token named after itself in one pool, and another elsewhere. */
function newReplica(identity: string, others: Replicas['others'] = async () => []) {
  const read = (_topic: string, pool?: string) => [
    { tokenId: pool === 'a&b' ? identity : 'elsewhere' },
  ];
  const seen = { read } as Pick<Observations, 'read'>;
  return { seen, replicas: { identity, token: async () => 'shared', others } };
}

async function listen(identity: string): Promise<Peer> {
  const { seen, replicas } = newReplica(identity);
  const listener = new Listener();
  peerRoute(listener.app, seen, replicas);
  onTestFinished(async () => void (await listener.close(0)));
  return { identity, url: await listener.listen({ host: '127.0.0.1', port: 0 }, '--admin-addr') };
}

/** By default the timeout is so long that a slow machine cannot make an answer partial. */
async function gatherFrom(others: Replicas['others'], timeoutMs = 600_000) {
  const { seen, replicas } = newReplica('own', others);
  const gather = gatherer(seen, replicas, captureLog().log, timeoutMs);
  const { items, partial } = await gather('lastUses', 'a&b');
  return { ids: items.map(({ tokenId }) => tokenId), partial };
}

test("one pool's observations are gathered from every replica", async () => {
  const gathered = await gatherFrom(() => Promise.all([listen('one'), listen('two')]));
  expect(gathered).toEqual({ ids: ['own', 'one', 'two'], partial: undefined });
});

test.each([
  ['one/lastUses', 'wrong', 401],
  ['one/lastUses', '', 401],
  ['another/lastUses', 'shared', 404],
  ['one/constructor', 'shared', 404],
])('%s with the token %j gets %i', async (path, token, status) => {
  const { url } = await listen('one');
  const headers = { authorization: `Bearer ${token}` };
  expect(await call(`${url}/peer/v1/${path}`, { headers })).toMatchObject({ status, text: '' });
});

test.each<[string, RequestListener]>([
  ['never answers', () => undefined],
  ['stalls in its answer', (_request, response) => response.write('[')],
])('a replica that %s is given up on', async (_, handler) => {
  const peers = [{ identity: 'bad', url: (await startUpstream(handler)).url }];
  expect(await gatherFrom(async () => peers, 200)).toEqual({ ids: ['own'], partial: true });
});

test.each<[string, RequestListener]>([
  ['hangs up', (request) => request.socket.destroy()],
  ['answers an error', (_request, response) => response.writeHead(500).end('[]')],
  ['answers with no list', (_request, response) => response.end('null')],
])('a replica that %s makes the answer partial', async (_, handler) => {
  const peers = [{ identity: 'bad', url: (await startUpstream(handler)).url }, await listen('one')];
  expect(await gatherFrom(async () => peers)).toEqual({ ids: ['own', 'one'], partial: true });
});

test('not knowing the other replicas makes the answer partial', async () => {
  const gathered = await gatherFrom(() => Promise.reject(new Error('no API server')));
  expect(gathered).toEqual({ ids: ['own'], partial: true });
});

test('over TLS, the token goes only to the certificate that the replica published', async () => {
  const [{ pair, ca }, other] = [await newChain(['boot.example.test']), await newChain()];
  const { url, requests } = await startUpstream(
    (_request, response) => response.end('[{"tokenId":"one"}]'),
    { tls: pair },
  );
  const pinning = (cert?: string) => gatherFrom(async () => [{ identity: 'one', url, cert }]);

  for (const cert of [other.pair.cert, ca, undefined]) {
    expect(await pinning(cert)).toEqual({ ids: ['own'], partial: true });
  }
  expect(requests).toEqual([]);
  expect(await pinning(pair.cert)).toEqual({ ids: ['own', 'one'], partial: undefined });
});
