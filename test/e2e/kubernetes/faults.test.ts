import { describe, expect, it } from 'vitest';
import { API_SERVER_PROGRAMS } from '../../support/api-server.ts';
import { runCli } from '../../support/cli.ts';
import { newCluster, SHIPPED_RULES, useApiServer } from '../../support/cluster.ts';
import { saying, wordIn } from '../../support/configs.ts';
import { call } from '../../support/http.ts';
import { freePort } from '../../support/ports.ts';
import { findPrograms } from '../../support/programs.ts';
import { scratchDir, writeFiles } from '../../support/scratch.ts';
import type { ServerProcess } from '../../support/server-process.ts';
import { nodePoolSecret, secretPatch } from '../../support/token-secret.ts';

const watching = (replica: ServerProcess) => replica.metric('ign_server_watch_connected');
const statusFor = async (replica: ServerProcess, token: string) =>
  (await replica.fetch(token)).status;

describe.skipIf(!(await findPrograms(...API_SERVER_PROGRAMS)))('faults', () => {
  const api = useApiServer();

  it('when the leader is killed, the other replica takes over and renders only what is new', async () => {
    const { secrets, serve } = await newCluster(api());
    await secrets.create(nodePoolSecret('old', saying('old'), { token: 'old' }));
    const leader = await serve();
    await leader.until('old');
    const other = await serve();

    await leader.stop('SIGKILL');
    await secrets.create(nodePoolSecret('new', saying('new'), { token: 'new' }));
    expect(await statusFor(other, 'new')).toBe(503);
    expect(wordIn((await other.fetch('old')).bytes)).toBe('old');
    await expect.poll(() => statusFor(other, 'new'), { timeout: 100_000, interval: 250 }).toBe(200);
    expect(await other.renders()).toBe(1);
  });

  it('a replica that is cut off still applies expiry, and then learns what it missed', async () => {
    const cluster = await newCluster(api());
    const { secrets } = cluster;
    for (const name of ['deleted', 'expiring']) {
      await secrets.create(nodePoolSecret(name, saying('hi'), { token: name }));
    }
    await (await cluster.serve()).until('deleted');
    const relay = await cluster.relay();
    const replica = await cluster.serve({ port: relay.port });
    await expect.poll(() => statusFor(replica, 'deleted')).toBe(200);

    const expiresAt = new Date(Date.now() + 3000).toISOString();
    await secrets.patch('expiring', secretPatch({}, { expiresAt }));
    // Refusing a token brings its view up to date.
    await expect.poll(() => statusFor(replica, 'unknown')).toBe(401);
    await relay.refuse();
    await secrets.delete('deleted');
    await expect.poll(() => statusFor(replica, 'expiring')).toBe(503);
    expect(await statusFor(replica, 'deleted')).toBe(200);

    await relay.recover();
    await expect.poll(() => watching(replica)).toBe(1);
    expect(await statusFor(replica, 'deleted')).toBe(401);
    expect(await statusFor(replica, 'expiring')).toBe(401);
  });

  it('status --wait on a replica that lags judges the Secret and the inventory as they are', async () => {
    const cluster = await newCluster(api());
    const dir = writeFiles(scratchDir(), { 'machines.csv': 'name,pool\nw-1,worker\n' });
    const args = ['--machines', `${dir}/machines.csv`];
    await cluster.secrets.create(nodePoolSecret('worker', saying('one')));
    await (await cluster.serve({ args })).until('worker');
    const relay = await cluster.relay();
    const replica = await cluster.serve({ args, port: relay.port });
    writeFiles(dir, { 'admin-token': replica.adminToken, 'tls/ca.crt': replica.ca ?? '' });
    const gate = () =>
      runCli(['status', 'worker', '--wait', '--server', replica.urls.admin, '--state-dir', dir]);

    await relay.refuse();
    await cluster.secrets.patch('worker', secretPatch({ config: '{' }));
    expect((await replica.pool('worker')).state).toBe('ready');
    expect((await replica.api('GET /pools/worker?sync=true')).status).toBe(503);
    await relay.recover();
    expect(await gate()).toMatchObject({
      code: 1,
      stdout: expect.stringContaining('InvalidConfig'),
    });

    await cluster.secrets.patch('worker', secretPatch({ config: saying('two') }));
    expect(await gate()).toMatchObject({ code: 0 });
    writeFiles(dir, { 'machines.csv': 'name,pool\nw-1,wroker\n' });
    expect(await gate()).toMatchObject({ code: 1, stdout: expect.stringContaining('"wroker"') });
  });

  it('a replica that starts during an outage is alive but not ready, and can be stopped', async () => {
    const cluster = await newCluster(api());
    const relay = await cluster.relay();
    await relay.refuse();
    const address = `127.0.0.1:${await freePort()}`;
    const probe = async (path: string) => (await call(`http://${address}${path}`)).status;
    const patient = await cluster.launch({ port: relay.port, args: ['--metrics-addr', address] });
    const stopped = await cluster.launch({ port: relay.port });
    for (const replica of [patient, stopped]) {
      await expect.poll(() => replica.logs('waiting for the Kubernetes API')).toHaveLength(1);
    }
    expect([await probe('/healthz'), await probe('/readyz')]).toEqual([200, 503]);
    expect(await stopped.stop()).toBe(0);

    await relay.recover();
    await patient.listening();
    expect(await probe('/readyz')).toBe(200);
  });

  it('a replica outlasts the 403 of an API server that has not yet read its RBAC rules', async () => {
    const elsewhere = [{ apiGroups: [''], resources: ['events'], verbs: ['create'] }];
    const { namespace, account, launch } = await newCluster(api(), elsewhere);
    const replica = await launch();
    await expect.poll(() => replica.child.output).toContain('403 Forbidden');

    // Frozen meanwhile, so that a slow machine cannot make the rules too late.
    void replica.child.kill('SIGSTOP');
    const roles = api().admin.resource('rbac.authorization.k8s.io/v1/roles', namespace);
    await roles.patch(account.name, { rules: SHIPPED_RULES.store });
    const headers = { authorization: `Bearer ${account.token}` };
    const url = `${api().url}/api/v1/namespaces/${namespace}/secrets`;
    await expect.poll(async () => (await call(url, { ca: api().ca, headers })).status).toBe(200);
    void replica.child.kill('SIGCONT');

    await replica.listening();
    expect((await call(`${replica.urls.metrics}/readyz`)).status).toBe(200);
  });

  it('while the API server is down, known tokens are served and the rest waits', async () => {
    const cluster = await newCluster(api());
    await cluster.secrets.create(nodePoolSecret('worker', saying('hi'), { token: 'known' }));
    const replicas = await cluster.servePair();
    // No node has asked yet: each replica loads payloads by itself.
    for (const replica of replicas) {
      await expect.poll(() => replica.metric('ign_server_cache_bytes')).toBeGreaterThan(0);
    }

    await api().kill();
    const statuses = new Set<number>();
    const fetchFromBoth = async () => {
      for (const replica of replicas) statuses.add(await statusFor(replica, 'known'));
      return Promise.all(replicas.map(watching));
    };
    await expect.poll(fetchFromBoth).toEqual([0, 0]);
    for (const replica of replicas) {
      expect(await statusFor(replica, 'unknown')).toBe(503);
      expect((await replica.api('POST /pools/worker/tokens/rotate', {})).status).toBe(503);
    }

    await Promise.all([
      api().restart(),
      expect.poll(fetchFromBoth, { timeout: 100_000, interval: 100 }).toEqual([1, 1]),
    ]);
    expect([...statuses]).toEqual([200]);

    await cluster.secrets.patch('worker', secretPatch({ config: saying('again') }));
    for (const replica of replicas) {
      await expect.poll(async () => wordIn((await replica.fetch('known')).bytes)).toBe('again');
      expect(replica.logs('watch lost')).toHaveLength(1);
    }
  });
});
