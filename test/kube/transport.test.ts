import { getEventListeners } from 'node:events';
import { setImmediate } from 'node:timers/promises';
import { describe, expect, it } from 'vitest';
import { reply, scripted } from './scripted-server.ts';

const OBJECT = { metadata: { name: 'a' } };

describe('a call', () => {
  it('is sent again after 429, a write too', async () => {
    const { secrets, requests } = await scripted((_request, response) =>
      reply(response, requests.length < 3 ? 429 : 200, OBJECT, { 'retry-after': '0' }),
    );
    expect(await secrets.patch('a', {})).toEqual(OBJECT);
    expect(requests).toHaveLength(3);
  });

  it('fails with the 429 when Retry-After is past its deadline', async () => {
    const { secrets, requests } = await scripted((_request, response) =>
      reply(response, 429, { reason: 'TooManyRequests' }, { 'retry-after': '600' }),
    );
    await expect(secrets.get('a')).rejects.toMatchObject({ status: 429, code: 'Unavailable' });
    expect(requests).toHaveLength(1);
  });

  it.each([
    [503, { 'retry-after': '1' }],
    [429, { 'retry-after': '5', connection: 'close' }],
    [429, { 'retry-after': '0' }],
  ])('goes to a new connection after %i with %o, a write too', async (status, headers) => {
    const { secrets, requests } = await scripted(({ socket }, response) =>
      socket === requests[0]?.socket
        ? reply(response, status, {}, headers)
        : reply(response, 200, OBJECT),
    );
    expect(await secrets.patch('a', {})).toEqual(OBJECT);
    expect(requests).toHaveLength(2);
  });

  it.each([
    [503, {}],
    [504, { 'retry-after': '0' }],
  ])('does not repeat a write after %i with %o', async (status, headers) => {
    const { secrets, requests } = await scripted((_, response) =>
      reply(response, status, {}, headers),
    );
    await expect(secrets.patch('a', {})).rejects.toMatchObject({ status });
    expect(requests).toHaveLength(1);
  });

  type Secrets = Awaited<ReturnType<typeof scripted>>['secrets'];
  it.each<[string, boolean, (secrets: Secrets) => Promise<unknown>]>([
    ['a read', true, (secrets) => secrets.get('a')],
    ['a create by name', true, (secrets) => secrets.create(OBJECT)],
    ['a guarded patch', true, (s) => s.patch('a', { metadata: { resourceVersion: '1' } })],
    ['a guarded delete', true, (secrets) => secrets.delete('a', { uid: 'u' })],
    ['a create with a made-up name', false, (s) => s.create({ metadata: { generateName: 'a' } })],
    ['a blind patch', false, (secrets) => secrets.patch('a', {})],
    ['a blind delete', false, (secrets) => secrets.delete('a')],
  ])('on a stale connection repeats %s: %s', async (_title, repeats, call) => {
    const { secrets, requests } = await scripted((request, response) =>
      requests.length === 2 ? request.socket.destroy() : reply(response, 200, OBJECT),
    );
    await secrets.get('a');
    const [{ status }] = await Promise.allSettled([call(secrets)]);
    expect([status, requests.length]).toEqual(repeats ? ['fulfilled', 3] : ['rejected', 2]);
  });

  it("does not take a gateway's 404 for the absence of an object", async () => {
    const { secrets } = await scripted((_request, response) => response.writeHead(404).end('no'));
    await expect(secrets.get('a')).rejects.toMatchObject({ code: 'Unavailable' });
    await expect(secrets.delete('a')).rejects.toMatchObject({ code: 'Unavailable' });
  });

  it('doubts a 403 from a server that was down, until that allows something', async () => {
    const statuses = [403, 0, 403, 403, 200, 403];
    const { secrets } = await scripted((request, response) => {
      const status = statuses.shift();
      if (status) reply(response, status, { reason: 'Forbidden' });
      else request.socket.destroy();
    });
    const outcomes = [];
    while (statuses.length > 0) {
      outcomes.push(
        await secrets.patch('a', {}).then(
          () => 'done',
          (error) => error.status ?? error.reason,
        ),
      );
    }
    expect(outcomes).toEqual([403, 'Unreachable', 'Starting', 'Starting', 'done', 403]);
  });

  it('times out on a body that stops halfway', async () => {
    const { secrets } = await scripted((_request, response) => response.write('{'));
    await expect(secrets.get('a', { timeoutMs: 200 })).rejects.toMatchObject({ reason: 'Timeout' });
  });

  it('does not quote an answer that is not JSON', async () => {
    const { secrets } = await scripted((_request, response) => response.end('hunter2'));
    await expect(secrets.get('a')).rejects.toThrow(
      /^Kubernetes API: cannot get secrets\/a: BadAnswer: the answer is not a JSON object$/,
    );
  });

  it('rejects with the reason of its signal, and leaves no listener on it', async () => {
    const { secrets, requests, stop, signal } = await scripted((_request, response) =>
      requests.length === 1 ? reply(response, 200, OBJECT) : stop.abort(new Error('enough')),
    );
    await secrets.get('a', { signal });
    expect(getEventListeners(signal, 'abort')).toEqual([]);
    await expect(secrets.get('a', { signal })).rejects.toThrow(/^enough$/);
  });

  it.each(['', '.', '..', 'a/b'])('is not sent for the name "%s"', async (name) => {
    const { secrets, requests } = await scripted((_request, response) => reply(response, 200, {}));
    await expect(secrets.delete(name)).rejects.toMatchObject({ status: 400 });
    expect(requests).toEqual([]);
  });

  it('fails once the client is closed', async () => {
    const { client, secrets } = await scripted((_request, response) => reply(response, 200, {}));
    client.close();
    await expect(secrets.get('a')).rejects.toThrow('the client is closed');
  });
});

describe('a watch', () => {
  it('gives whole events, wherever the stream is cut into chunks', async () => {
    const events = ['größe', '日本', 'last'].map((name) => ({
      type: 'ADDED',
      object: { metadata: { name, resourceVersion: '2' } },
    }));
    const bytes = Buffer.from(events.map((event) => JSON.stringify(event)).join('\n'));
    const { secrets } = await scripted(async (_request, response) => {
      for (const byte of bytes) {
        response.write(Buffer.of(byte));
        await setImmediate();
      }
      response.end();
    });
    const seen = [];
    const options = { resourceVersion: '1', timeoutSeconds: 60, onOpen: () => undefined };
    for await (const event of secrets.watch(options)) seen.push(event);
    expect(seen).toEqual(events);
  });
});
