import type { ServerResponse } from 'node:http';
import { describe, expect, it } from 'vitest';
import { Informer } from '../../src/kube/informer.ts';
import type { KubeObject } from '../../src/kube/objects.ts';
import { reply, scripted } from './scripted-server.ts';

const object = (name: string, version: number, uid = name): KubeObject => ({
  metadata: { name, uid, resourceVersion: String(version) },
});

/** A started informer whose every list and watch the test answers by hand. */
async function setUp(version: number, ...items: KubeObject[]) {
  const waiting = { list: [] as ServerResponse[], watch: [] as ServerResponse[] };
  const { secrets, log, logged, signal } = await scripted((request, response) => {
    const isWatch = request.url?.includes('watch=true');
    if (isWatch) response.flushHeaders();
    waiting[isWatch ? 'watch' : 'list'].push(response);
  });
  const changes: string[] = [];
  const informer = new Informer(secrets, {
    keep: ({ metadata }) => metadata.labels === undefined,
    onChange: (name, found) =>
      changes.push(found ? `${name}@${found.metadata.resourceVersion}` : `-${name}`),
    log,
  });

  const asked = (verb: 'list' | 'watch') => expect.poll(() => waiting[verb]).toHaveLength(1);
  async function answerList(version: number, ...items: KubeObject[]) {
    await asked('list');
    reply(waiting.list.pop()!, 200, { metadata: { resourceVersion: String(version) }, items });
    await asked('watch');
  }
  const send = (type: string, object: object) =>
    waiting.watch[0]?.write(`${JSON.stringify({ type, object })}\n`);
  async function endWatch(status?: number) {
    if (status) send('ERROR', { code: status });
    waiting.watch.pop()?.end();
    await asked('list');
  }
  /** Resolves when every event sent before has been taken in. */
  async function drain(version: number) {
    send('ADDED', object('last', version));
    await expect.poll(() => changes.at(-1)).toBe(`last@${version}`);
    changes.pop();
  }

  await Promise.all([informer.start(signal), answerList(version, ...items)]);
  changes.length = 0;
  return { informer, changes, logged, answerList, send, endWatch, drain };
}

describe('an informer', () => {
  it('is not rolled back by events that lag behind an offer', async () => {
    const { informer, changes, send, drain } = await setUp(7, object('a', 7));
    informer.offer(object('a', 11, 'second'));
    send('MODIFIED', object('a', 8));
    send('DELETED', object('a', 9));
    send('ADDED', object('a', 10, 'second'));
    send('MODIFIED', object('a', 11, 'second'));
    send('MODIFIED', object('a', 12, 'second'));
    await drain(13);
    expect(changes).toEqual(['-a', 'a@11', 'a@12']);
  });

  it('ignores the offer of a read that it has overtaken', async () => {
    const { informer, changes, send, drain } = await setUp(5, object('a', 5));
    send('DELETED', object('a', 7));
    await drain(8);
    informer.offer(object('a', 6));
    informer.offer(object('b', 10));
    informer.offer(object('b', 9));
    expect(changes).toEqual(['-a', 'b@10']);
  });

  it('does not bring back what was retracted, or offered as no longer kept', async () => {
    const { informer, changes, send, drain } = await setUp(5, object('a', 4), object('b', 5));
    informer.retract('a', 'a');
    informer.retract('unseen', 'unseen');
    informer.offer({ metadata: { ...object('b', 12).metadata, labels: {} } });
    informer.offer(object('a', 6));
    send('MODIFIED', object('a', 6));
    send('MODIFIED', object('b', 7));
    send('ADDED', object('unseen', 8));
    send('DELETED', object('a', 9));
    send('ADDED', object('a', 10, 'second'));
    await drain(11);
    informer.retract('a', 'a');
    expect(changes).toEqual(['-a', '-b', 'a@10']);
  });

  it('is not rolled back by a list that began earlier, but takes what is newer in it', async () => {
    const listed = [object('a', 3), object('b', 4), object('c', 5)];
    const { informer, changes, endWatch, answerList } = await setUp(5, ...listed);
    await endWatch(410);
    informer.offer(object('c', 6));
    informer.offer(object('a', 8));
    informer.offer(object('new', 9));
    informer.retract('b', 'b');
    await answerList(7, object('a', 3), object('b', 4), object('c', 7));
    expect(changes).toEqual(['c@6', 'a@8', 'new@9', '-b', 'c@7']);
  });

  it('follows a cluster that was restored from a backup', async () => {
    const { informer, changes, endWatch, answerList } = await setUp(90, object('a', 90));
    informer.offer(object('b', 95));
    await endWatch(500);
    await answerList(20, object('a', 10));
    informer.offer(object('c', 21));
    expect(changes).toEqual(['b@95', '-b', 'a@10', 'c@21']);
  });

  it('lists again after a 410 without calling the watch lost', async () => {
    const { informer, changes, logged, endWatch, answerList } = await setUp(5, object('a', 5));
    await endWatch(410);
    await answerList(9);
    expect([changes, informer.connected, logged('watch lost')]).toEqual([['-a'], true, []]);
  });

  it('waits as long as a failed watch asks it to', async () => {
    const { send, endWatch } = await setUp(5);
    const began = performance.now();
    send('ERROR', { code: 429, details: { retryAfterSeconds: 1 } });
    await endWatch();
    expect(performance.now() - began).toBeGreaterThan(950);
  });

  it.each([
    ['ends them at once', 200],
    ['answers 500', 500],
    ['answers 410', 410],
  ])('spaces out its watches and logs once when the server %s', async (_title, status) => {
    const times: number[] = [];
    const { secrets, log, logged, signal } = await scripted(({ url }, response) => {
      if (!url?.includes('watch=true')) {
        return reply(response, 200, { metadata: { resourceVersion: '1' }, items: [] });
      }
      times.push(performance.now());
      response.writeHead(status).end();
    });
    const informer = new Informer(secrets, { onChange() {}, log });
    await informer.start(signal);
    await expect.poll(() => times.length).toBeGreaterThan(3);
    expect(times[3]! - times[0]!).toBeGreaterThan(1000);
    expect([informer.connected, logged('watch lost').length]).toEqual([false, 1]);
  });
});
