import { describe, expect, it } from 'vitest';
import { Informer, type InformerOptions } from '../../src/kube/informer.ts';
import type { Secret } from '../../src/kube/objects.ts';
import { API_SERVER_PROGRAMS } from '../support/api-server.ts';
import { findPrograms } from '../support/programs.ts';
import { useCluster } from './cluster.ts';

const secret = (name: string, value = '1', labels = {}) => ({
  metadata: { name, labels },
  data: { value: btoa(value) },
});

describe.skipIf(!(await findPrograms(...API_SERVER_PROGRAMS)))('an informer', () => {
  const cluster = useCluster();

  async function setUp(options: Partial<InformerOptions<Secret>> = {}) {
    const context = await cluster();
    const changes: string[] = [];
    const informer = new Informer<Secret>(context.client.resource('secrets'), {
      onChange: (name, object) =>
        changes.push(object ? `${name}=${atob(object.data?.value ?? '')}` : `-${name}`),
      log: context.log,
      ...options,
    });
    return { ...context, informer, changes };
  }

  it('holds every page when it has started, and then follows', async () => {
    const { informer, secrets, changes, signal } = await setUp();
    for (let n = 0; n < 15; n++) await secrets.create(secret(`s-${n}`));
    await informer.start(signal);
    expect([informer.names().length, informer.connected]).toEqual([15, true]);

    changes.length = 0;
    const large = 'x'.repeat(700_000);
    const { uid, resourceVersion } = (await secrets.create(secret('a', large))).metadata;
    await secrets.patch('s-0', secret('s-0', '2'));
    await secrets.delete('s-1');
    await expect.poll(() => changes).toEqual([`a=${large}`, 's-0=2', '-s-1']);
    expect(informer.version('a')).toEqual({ uid, resourceVersion });
  });

  it('takes an object that stops matching as removed', async () => {
    const { informer, secrets, changes, signal } = await setUp({
      labelSelector: 'ours',
      keep: ({ data }) => data?.value === btoa('1'),
    });
    const ours = { ours: 'yes' };
    await secrets.create(secret('a', '1', ours));
    await secrets.create(secret('b', '1', ours));
    await secrets.create(secret('refused', '2', ours));
    await secrets.create(secret('unlabelled'));
    await informer.start(signal);
    await secrets.patch('a', secret('a', '2'));
    await secrets.patch('b', secret('b', '1', { ours: null }));
    await expect.poll(() => changes).toEqual(['a=1', 'b=1', '-a', '-b']);
  });

  it('catches up on deletes and recreations that it missed, with one line each way', async () => {
    const { informer, secrets, changes, relay, logged, signal } = await setUp();
    for (const name of 'abc') await secrets.create(secret(name));
    await informer.start(signal);
    await relay.refuse();
    await expect.poll(() => informer.connected).toBe(false);
    await secrets.delete('a');
    await secrets.delete('b');
    await secrets.create(secret('b', '2'));
    await relay.recover();
    await expect.poll(() => informer.connected).toBe(true);
    expect(changes).toEqual(['a=1', 'b=1', 'c=1', '-a', '-b', 'b=2']);
    expect([logged('watch lost').length, logged('watch restored').length]).toEqual([1, 1]);
  });

  it('shares one line for each outage with the other informers of its client', async () => {
    const { informer, client, relay, log, logged, signal } = await setUp();
    const mirrors = [informer, new Informer(client.resource('leases'), { onChange() {}, log })];
    const connected = () => mirrors.map((one) => one.connected);
    for (const one of mirrors) await one.start(signal);
    for (const outages of [1, 2]) {
      await relay.refuse();
      await expect.poll(connected).toEqual([false, false]);
      await relay.recover();
      await expect.poll(connected).toEqual([true, true]);
      expect(logged('watch lost')).toHaveLength(outages);
    }
  });

  it('renews a quiet watch without listing, and notices a silent one', async () => {
    const context = await setUp({ watchSeconds: 2 });
    const { api, account, informer, secrets, changes, relay, logged, signal } = context;
    const count = async (verb: string) => (await api.requests({ user: account.user, verb })).length;
    await informer.start(signal);
    await expect.poll(() => count('watch')).toBeGreaterThan(1);
    expect([await count('list'), logged('watch lost')]).toEqual([1, []]);

    relay.silence();
    await relay.recover();
    await secrets.create(secret('a'));
    await expect.poll(() => changes).toEqual(['a=1']);
    expect(logged('watch lost')).toMatchObject([{ cause: expect.stringContaining('Timeout') }]);
  });

  it('goes on when a handler throws', async () => {
    const { informer, secrets, logged, signal } = await setUp({
      onChange() {
        throw new Error('no');
      },
    });
    await secrets.create(secret('a'));
    await informer.start(signal);
    await secrets.create(secret('b'));
    await expect.poll(() => informer.names()).toEqual(['a', 'b']);
    expect(logged('could not take in a changed object')).toHaveLength(2);
    expect(logged('watch lost')).toEqual([]);
  });

  it('waits for a server that is down at the start, unless it is stopped', async () => {
    const { informer, client, secrets, relay, log, logged, signal } = await setUp();
    await secrets.create(secret('a'));
    await relay.refuse();
    const stop = new AbortController();
    const stopped = new Informer(client.resource('secrets'), { onChange() {}, log }).start(
      stop.signal,
    );
    const started = informer.start(signal);
    await expect.poll(() => logged('waiting for the Kubernetes API')).toHaveLength(2);
    stop.abort(new Error('enough'));
    await expect(stopped).rejects.toThrow('enough');
    await relay.recover();
    await started;
    expect(informer.names()).toEqual(['a']);
  });

  it('gives a server that is back a moment to learn its rights, but no longer', async () => {
    const { client, relay, log, logged, signal } = await cluster();
    await relay.refuse();
    const informer = new Informer(client.resource('configmaps'), { onChange() {}, log });
    const started = informer.start(signal);
    await expect.poll(() => logged('waiting for the Kubernetes API')).toHaveLength(1);
    await relay.recover();
    const backAt = performance.now();
    await expect(started).rejects.toMatchObject({ status: 403 });
    expect(performance.now() - backAt).toBeGreaterThanOrEqual(5000);
  });

  it('does not wait for a right, or a kind, that is not there', async () => {
    const { client, log, signal } = await cluster([
      {
        apiGroups: ['hypershift.openshift.io'],
        resources: ['hostedcontrolplanes'],
        verbs: ['list'],
      },
    ]);
    const start = (kind: 'secrets' | 'hostedcontrolplanes') =>
      new Informer(client.resource(kind), { onChange() {}, log }).start(signal);
    await expect(start('secrets')).rejects.toMatchObject({ status: 403 });
    await expect(start('hostedcontrolplanes')).rejects.toMatchObject({ status: 404 });
  });

  it('survives a restart of the server, after which old versions are 410', async () => {
    const { api, client, informer, secrets, changes, signal } = await setUp();
    const { resourceVersion } = (await secrets.create(secret('a'))).metadata;
    await secrets.create(secret('b'));
    await informer.start(signal);
    await api.restart();
    await secrets.delete('a');
    await expect.poll(() => changes).toEqual(['a=1', 'b=1', '-a']);
    await expect.poll(() => informer.connected).toBe(true);

    const watch = client
      .resource('secrets')
      .watch({ resourceVersion, timeoutSeconds: 20, onOpen() {} });
    await expect(watch.next()).rejects.toMatchObject({ status: 410 });
  });
});
