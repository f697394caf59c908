import { once } from 'node:events';
import { readFile, writeFile } from 'node:fs/promises';
import { createServer } from 'node:http';
import { type AddressInfo, connect as dial } from 'node:net';
import { describe, expect, it, onTestFinished } from 'vitest';
import { connect } from '../../src/kube/client.ts';
import { EventRecorder } from '../../src/kube/events.ts';
import { missingPermissions } from '../../src/kube/permissions.ts';
import { API_SERVER_PROGRAMS } from '../support/api-server.ts';
import { findPrograms } from '../support/programs.ts';
import { useCluster } from './cluster.ts';

const READ_SECRETS = [{ apiGroups: [''], resources: ['secrets'], verbs: ['get', 'list'] }];

describe.skipIf(!(await findPrograms(...API_SERVER_PROGRAMS)))('on a real API server', () => {
  const setUp = useCluster();

  describe('the client', () => {
    it('creates, reads, patches and deletes over one connection', async () => {
      const { client, relay } = await setUp();
      const secrets = client.resource('secrets');
      expect(await secrets.get('a')).toBeUndefined();
      await secrets.create({ metadata: { name: 'a' }, data: { x: 'MQ==', y: 'Mg==' } });
      await secrets.patch('a', { data: { x: null } });
      expect(await secrets.get('a')).toHaveProperty('data', { y: 'Mg==' });
      expect([await secrets.delete('a'), await secrets.delete('a')]).toEqual([true, false]);
      expect(relay.connections).toBe(1);
    });

    it('logs in with a client certificate', async () => {
      const { api, namespace, log } = await setUp();
      const client = await connect({ kubeconfig: api.adminKubeconfig, env: {}, namespace, log });
      onTestFinished(() => client.close());
      const path = `/api/v1/namespaces/${namespace}`;
      expect(await client.request('GET', path)).toMatchObject({ metadata: { name: namespace } });
    });

    it('goes through the proxy of its kubeconfig, and keeps the tunnel', async () => {
      const { api, account, namespace, log } = await setUp();
      let tunnels = 0;
      const proxy = createServer().on('connect', (_request, socket) => {
        tunnels++;
        const target = dial(api.port, '127.0.0.1').on('error', () => socket.destroy());
        socket.on('error', () => target.destroy()).write('HTTP/1.1 200 OK\r\n\r\n');
        socket.pipe(target).pipe(socket);
      });
      await once(proxy.listen(0, '127.0.0.1'), 'listening');
      onTestFinished(() => void proxy.close());

      const kubeconfig = await api.kubeconfig(account);
      const config = JSON.parse(await readFile(kubeconfig, 'utf8'));
      config.clusters[0].cluster['proxy-url'] =
        `http://127.0.0.1:${(proxy.address() as AddressInfo).port}`;
      await writeFile(kubeconfig, JSON.stringify(config));
      const client = await connect({ kubeconfig, env: {}, namespace, log });
      onTestFinished(() => client.close());
      for (const name of 'abc') expect(await client.resource('secrets').get(name)).toBeUndefined();
      expect(tunnels).toBe(1);
    });

    it('refuses writes that rest on a stale read', async () => {
      const secrets = (await setUp()).client.resource('secrets');
      const { uid, resourceVersion } = (await secrets.create({ metadata: { name: 'a' } })).metadata;
      await secrets.patch('a', { data: { x: 'MQ==' } });
      const conflict = { status: 409, reason: 'Conflict' };
      const patch = { metadata: { resourceVersion }, data: { x: 'Mg==' } };
      await expect(secrets.patch('a', patch)).rejects.toMatchObject(conflict);
      await expect(secrets.delete('a', { resourceVersion })).rejects.toMatchObject(conflict);
      await expect(secrets.delete('a', { uid: `not-${uid}` })).rejects.toMatchObject(conflict);
      await expect(secrets.create({ metadata: { name: 'a' } })).rejects.toMatchObject({
        reason: 'AlreadyExists',
      });
    });

    it('lists across pages, by selector, and without data', async () => {
      const { api, account, client, secrets } = await setUp();
      for (let n = 0; n < 16; n++) {
        const metadata = { name: `s-${n}`, labels: { odd: `${n % 2}` } };
        await secrets.create({ metadata, data: { x: 'MQ==' } });
      }
      const resource = client.resource('secrets');
      expect((await resource.list()).items).toHaveLength(16);
      expect(await api.requests({ user: account.user, verb: 'list' })).toHaveLength(2);
      const { items } = await resource.listMetadata({ labelSelector: 'odd=1' });
      expect(items).toHaveLength(8);
      expect(items[0]).not.toHaveProperty('data');
    });

    it('names the verb and the resource when it is refused', async () => {
      const { client } = await setUp(READ_SECRETS);
      await expect(client.resource('secrets').delete('a')).rejects.toThrow(
        /^Kubernetes API: cannot delete secrets\/a: 403 Forbidden: .*cannot delete resource.*$/,
      );
    });

    it('keeps the data of a Secret out of errors, though the server repeats it', async () => {
      const { client, secrets } = await setUp();
      const value = btoa('hunter2');
      const patch = { data: { token: value, other: 1 } };
      await secrets.create({ metadata: { name: 'a' } });
      await expect(secrets.patch('a', patch)).rejects.toThrow(value);
      const error = await client
        .resource('secrets')
        .patch('a', patch)
        .catch((error) => error);
      expect(error.status).toBe(422);
      expect(error.message + JSON.stringify(error)).not.toContain(value);
    });

    it('passes on why a pod is invalid, and reads a log as text', async () => {
      const pods = (await setUp()).client.resource('pods');
      const pod = (name: string) => ({
        metadata: { name: 'p' },
        spec: { containers: [{ name, image: 'none' }] },
      });
      await expect(pods.create(pod('Bad Name'))).rejects.toMatchObject({
        status: 422,
        detail: expect.stringContaining('Bad Name'),
      });
      await pods.create(pod('main'));
      expect(await pods.log('p', { container: 'main', tailLines: 5 })).toBe('');
    });

    it('loses one call to silent connections, however many were pooled', async () => {
      const { client, relay } = await setUp();
      const secrets = client.resource('secrets');
      await Promise.all(['a', 'b', 'c'].map((name) => secrets.get(name)));
      relay.silence();
      await relay.recover();
      await expect(secrets.get('a', { timeoutMs: 200 })).rejects.toMatchObject({
        reason: 'Timeout',
        status: undefined,
      });
      expect(await secrets.get('a')).toBeUndefined();
    });

    it('reads on after its connections are cut, and says when none can be made', async () => {
      const { client, relay } = await setUp();
      const secrets = client.resource('secrets');
      await Promise.all(['a', 'b', 'c'].map((name) => secrets.get(name)));
      relay.cut();
      expect(await secrets.get('a')).toBeUndefined();
      await relay.refuse();
      await expect(secrets.get('a')).rejects.toThrow(/Unreachable: connect ECONNREFUSED/);
    });
  });

  it('missing permissions are named', async () => {
    const { client } = await setUp(READ_SECRETS);
    expect(
      await missingPermissions(client, [
        { kind: 'secrets', verbs: ['get', 'list', 'patch'] },
        { kind: 'pods', subresource: 'log', verbs: ['get'] },
        { kind: 'tokenreviews', verbs: ['create'] },
        { kind: 'selfsubjectaccessreviews', verbs: ['create'] },
      ]),
    ).toEqual(['patch secrets', 'get pods/log', 'create tokenreviews']);
  });

  describe('the event recorder', () => {
    const secret = { apiVersion: 'v1', kind: 'Secret', name: 'a', uid: 'u', resourceVersion: '1' };
    const report = { type: 'Warning', reason: 'InvalidConfig', message: 'no' } as const;

    it('stores a report once for each version of its object, whatever its size', async () => {
      const { api, namespace, client, log, lines } = await setUp();
      const recorder = new EventRecorder(client, { log });
      recorder.record(secret, report);
      recorder.record(secret, report);
      recorder.record({ ...secret, resourceVersion: '2' }, report);
      recorder.record(
        { ...secret, name: `${'a.'.repeat(126)}a` },
        { ...report, message: 'x'.repeat(5000) },
      );
      await recorder.settled();
      const events = await api.admin.resource('events', namespace).list();
      expect(events).toHaveLength(3);
      expect(events).toContainEqual(
        expect.objectContaining({ ...report, involvedObject: { ...secret, namespace } }),
      );
      expect(lines.filter(({ level }) => level > 30)).toEqual([]);
    });

    it('logs once while events are forbidden, and records again when they are allowed', async () => {
      const { api, namespace, client, log, lines } = await setUp(READ_SECRETS);
      const recorder = new EventRecorder(client, { log });
      for (const message of 'abc') recorder.record(secret, { ...report, message });
      await recorder.settled();
      expect(lines.filter(({ level }) => level > 30)).toHaveLength(1);

      const roles = api.admin.resource('rbac.authorization.k8s.io/v1/roles', namespace);
      const rules = [{ apiGroups: [''], resources: ['events'], verbs: ['create'] }];
      for (const { metadata } of await roles.list()) await roles.patch(metadata.name, { rules });
      const recordAndList = () => {
        recorder.record(secret, report);
        return api.admin.resource('events', namespace).list();
      };
      await expect.poll(recordAndList).toHaveLength(1);
    });

    it('drops what it cannot send, holds a bounded number, and goes on afterwards', async () => {
      const { api, namespace, client, relay, log, logged } = await setUp();
      const recorder = new EventRecorder(client, { log });
      await relay.refuse();
      for (const message of 'abc') recorder.record(secret, { ...report, message });
      await recorder.settled();
      expect(logged('could not record an event')).toHaveLength(1);

      await relay.recover();
      for (let n = 0; n < 300; n++) recorder.record(secret, { ...report, message: `${n}` });
      await recorder.settled();
      expect(await api.admin.resource('events', namespace).list()).toHaveLength(256);
    });

    it('records for one namespace while another has filled the queue', async () => {
      const { api, namespace, client, log } = await setUp();
      const recorder = new EventRecorder(client, { log });
      for (let n = 0; n < 256; n++) recorder.record({ ...secret, namespace: 'noisy' }, report);
      recorder.record(secret, report);
      await recorder.settled();
      expect(await api.admin.resource('events', namespace).list()).toHaveLength(1);
    });
  });
});
