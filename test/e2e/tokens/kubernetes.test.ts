import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, it } from 'vitest';
import { digestOf } from '../../../src/base/digest.ts';
import { REASON_HEADER } from '../../../src/http/headers.ts';
import { DOCTOR_USER_AGENT } from '../../../src/nodes/events.ts';
import { MAX_SECRET_BYTES, sizeAfter } from '../../../src/stores/kubernetes/secret.ts';
import { API_SERVER_PROGRAMS } from '../../support/api-server.ts';
import { DAY_MS, settableClock } from '../../support/clock.ts';
import { type Cluster, newCluster, SHIPPED_RULES, useApiServer } from '../../support/cluster.ts';
import { saying } from '../../support/configs.ts';
import { ignoreStatus } from '../../support/kube-admin.ts';
import { untilSuiteEnds } from '../../support/lifetime.ts';
import { got, listMachines, templateOf } from '../../support/machines.ts';
import { findPrograms } from '../../support/programs.ts';
import { scratchDir } from '../../support/scratch.ts';
import type { ServerProcess } from '../../support/server-process.ts';
import {
  ANNOTATIONS,
  dataOf,
  nodePoolSecret,
  packed,
  secretPatch,
} from '../../support/token-secret.ts';
import { ask, BOOT_ARGS, BOOT_TEMPLATE, macOf, take, TO_DISK } from '../network-boot/client.ts';
import { type Fleet, FLEET_ARGS, idOf, newPool, statusOf, times } from './fleet.ts';
import { nodeTokenCases } from './node-tokens.ts';
import { allowReviews, rbacCases } from './rbac.ts';
import { sharedTokenCases } from './shared-tokens.ts';

describe.skipIf(!(await findPrograms(...API_SERVER_PROGRAMS)))('on Kubernetes', () => {
  const api = useApiServer();

  describe('two replicas', () => {
    const whenDone = untilSuiteEnds();
    let cluster: Cluster;
    let pair: [ServerProcess, ServerProcess];
    const start = async () => void (pair = await cluster.servePair(...FLEET_ARGS, '--rbac-login'));
    beforeAll(async () => {
      cluster = await newCluster(api(), SHIPPED_RULES.store, whenDone);
      await allowReviews(api(), cluster.account);
      await start();
    });

    const fleet: Fleet = {
      pair: () => pair,
      async put(pool, config, token) {
        const patch = secretPatch({ config: packed(config) });
        if (await cluster.secrets.patch(pool, patch).catch(ignoreStatus(404))) return;
        await cluster.secrets.create(nodePoolSecret(pool, config, token ? { token } : {}));
      },
      crash: () => Promise.all(pair.map((replica) => replica.stop('SIGKILL'))).then(start),
      async hasOpenClaim(token) {
        const data = await cluster.data(`pilotlight-node-token-${digestOf(token)}`);
        return JSON.parse(data['claims.json']).open.length > 0;
      },
      stored: async () => JSON.stringify((await cluster.secrets.list()).map(dataOf)),
      async published() {
        const metadata = (await cluster.secrets.list()).map((secret) => secret.metadata);
        return JSON.stringify([await cluster.events(), metadata]);
      },
    };

    it("keep `token` and `old_token` as HyperShift's controller expects them", async () => {
      const { name, token, rotate, revoke } = await newPool(fleet, saying('a'));
      const generatedAt = async () =>
        Date.parse(
          (await cluster.secrets.get(name)).metadata.annotations?.[ANNOTATIONS.generatedAt] ?? '',
        );
      const before = await generatedAt();
      const second = await rotate();
      expect(await cluster.data(name)).toMatchObject({ token: second.token, old_token: token });
      expect(await generatedAt()).toBeGreaterThan(before);

      const third = await rotate({ graceSeconds: 0 });
      expect(await cluster.data(name)).toMatchObject({ token: third.token, old_token: token });
      await revoke(idOf(token));
      expect(await cluster.data(name)).not.toHaveProperty('old_token');
    });

    it('give one answer about a node that asked both', async () => {
      const { name, token, a, b } = await newPool(fleet, '{', 'failed');
      for (const replica of [a, b, b]) await replica.fetch(token);
      for (const replica of [a, b]) {
        await expect
          .poll(async () => (await replica.api(`GET /nodes?pool=${name}`)).json)
          .toMatchObject({
            nodes: [expect.objectContaining({ reason: 'render-failed', attempts: 3 })],
            total: 1,
            groups: [{ reason: 'render-failed', count: 1 }],
          });
        expect((await replica.api(`GET /nodes?pool=${name}`)).json.partial).toBeUndefined();
        expect((await replica.pool(name)).nodesWaiting).toBe(1);
      }
    });

    it('do not mark a pool as reached for a doctor', async () => {
      const examined = await newPool(fleet, saying('a'));
      const booted = await newPool(fleet, saying('a'));
      const mark = async (name: string) =>
        (await cluster.secrets.get(name)).metadata.annotations?.[ANNOTATIONS.reached];
      const headers = { 'user-agent': DOCTOR_USER_AGENT };
      expect((await examined.a.fetch(examined.token, { headers })).status).toBe(200);
      await booted.a.fetch(booted.token);
      await expect.poll(() => mark(booted.name)).toBe('True');
      expect(await mark(examined.name)).toBeUndefined();
    });

    rbacCases(fleet, api, () => cluster);
    nodeTokenCases(fleet);
    // These end with a crash, after which nothing renders until the Lease has run out.
    sharedTokenCases(fleet);
  });

  async function withPool() {
    const cluster = await newCluster(api());
    await cluster.secrets.create(nodePoolSecret('a', saying('a'), { token: 'first' }));
    return cluster;
  }

  it('last use is gathered over TLS, and is partial once a replica has died', async () => {
    const cluster = await withPool();
    // The resolver reads this as 127.0.0.1, but the server does not take it for loopback.
    const [a, b] = await cluster.servePair('--admin-addr', '127.1:0');
    expect(b.urls.admin).toMatch(/^https:/);
    const list = async () => (await a.api('GET /pools/a/tokens')).json;
    await b.fetch('first');
    await expect.poll(list).toEqual({
      tokens: [expect.objectContaining({ lastUsedFrom: '127.0.0.1' })],
    });

    await b.stop('SIGKILL');
    expect(await list()).toEqual({
      tokens: [expect.not.objectContaining({ lastUsedFrom: '127.0.0.1' })],
      partial: true,
    });
    expect((await a.api('GET /nodes')).json).toEqual({
      nodes: [],
      total: 0,
      groups: [],
      startedAt: expect.any(String),
      partial: true,
    });
  });

  it('a replica that is cut off spends no use, and warns of the user data it gives', async () => {
    const cluster = await withPool();
    const relay = await cluster.relay();
    const server = await cluster.serve({ port: relay.port });
    await server.until('a');
    const { token } = (await server.api('POST /pools/a/tokens', { maxUses: 1 })).json;
    const warnings = async () =>
      (await server.api('GET /pools/a/user-data')).headers['pilotlight-warning'];
    expect(await warnings()).not.toContain('replaced');

    await relay.refuse();
    expect(await warnings()).toContain('may have been replaced');
    expect(await statusOf(server, token)).toBe(503);
    expect((await server.api(`DELETE /pools/a/tokens/${idOf('first')}`)).status).toBe(503);
    const failed = { action: 'revokeToken', tokenId: idOf('first'), result: 'Unavailable' };
    await expect.poll(() => server.logs('audit').at(-1)).toMatchObject(failed);

    await relay.recover();
    expect([await statusOf(server, token), await statusOf(server, token)]).toEqual([200, 401]);
  });

  it('a token Secret that is full to the last byte takes revocations', async () => {
    const cluster = await newCluster(api());
    const [issuedAt, expiresAt] = [Date.now(), Date.now() + DAY_MS];
    const previous = times(500, (n) => ({ digest: digestOf(`old-${n}`), issuedAt, expiresAt }));
    const record = JSON.stringify({ format: 1, name: 'a', uid: 'a', previous });
    const data = { token: 'first', 'pilotlight.json': record };
    await cluster.secrets.create(nodePoolSecret('a', saying('a'), data));
    const server = await cluster.serve();
    await server.until('a');
    await expect.poll(async () => (await cluster.data('a')).reason).toBeDefined();
    const fill = async (extraBytes: number) => {
      const used = sizeAfter(await cluster.secrets.get('a'), { filler: null });
      const filler = 'x'.repeat(MAX_SECRET_BYTES - used + extraBytes);
      return cluster.secrets.patch('a', secretPatch({ filler }));
    };
    await expect(fill(1)).rejects.toMatchObject({ status: 422 });
    await fill(0);

    expect((await server.api('POST /pools/a/tokens/rotate')).status).toBe(409);
    for (const token of ['old-7', 'first']) {
      expect((await server.api(`DELETE /pools/a/tokens/${idOf(token)}`)).status).toBe(204);
      expect(await statusOf(server, token)).toBe(401);
    }
    for (const token of ['old-0', 'old-499', await server.token('a')]) {
      expect(await statusOf(server, token)).toBe(200);
    }
  });

  it('a leader whose clock is 30 days ahead ends nothing, and lets nodes wait', async () => {
    const cluster = await withPool();
    const expiresAt = new Date(Date.now() + DAY_MS).toISOString();
    await cluster.secrets.patch('a', secretPatch({}, { expiresAt }));
    const clock = settableClock(30 * DAY_MS);
    const server = await cluster.serve({ env: clock.env });
    await server.until('a');
    expect((await server.fetch('first')).headers[REASON_HEADER]).toBe('clock-in-doubt');
    clock.set(0);
    await expect.poll(() => statusOf(server, 'first')).toBe(200);
    expect((await cluster.data('a')).token).toBe('first');
  });

  it('replicas serve machines from what the leader stored, also after bad edits and a restart', async () => {
    const cluster = await withPool();
    await cluster.secrets.patch('a', secretPatch({ 'ip.bu.tpl': templateOf('{{ .ip }}') }));
    const file = join(scratchDir(), 'machines.csv');
    writeFileSync(file, 'name,pool,ip\nw-1,a,192.0.2.1\n');
    const [a, b] = await cluster.servePair('--machines', file);
    await expect.poll(async () => (await listMachines(b)).machines).toHaveLength(1);
    const { token } = (await a.api('POST /machines/w-1/tokens', { maxUses: 9 })).json;
    await expect.poll(() => got(b, token)).toMatchObject({ '/etc/own': '192.0.2.1' });

    writeFileSync(file, 'name,pool,ip\nw-1,a,192.0.2.2\nw-1,a,192.0.2.3\n');
    await cluster.secrets.patch('a', secretPatch({ 'ip.bu.tpl': templateOf('{{ .typo }}') }));
    for (const replica of [a, b]) {
      await expect.poll(async () => (await listMachines(replica)).errors).toHaveLength(1);
      await expect.poll(async () => (await replica.pool('a')).failure?.stage).toBe('machines');
    }
    await Promise.all([a.stop(), b.stop()]);
    const again = await cluster.serve({ args: ['--machines', file] });
    expect(await got(again, token)).toMatchObject({ '/etc/own': '192.0.2.1' });
    await again.api('DELETE /machines/w-1/tokens');
    expect(await got(again, token)).toBe('401 token-revoked');
  });

  it('replicas agree on who took an install window, and refuse nobody without the store', async () => {
    const cluster = await withPool();
    await cluster.secrets.patch('a', secretPatch({ 'boot.ipxe.tpl': BOOT_TEMPLATE }));
    const numbers = [1, 2, 3, 4, 5];
    const file = join(scratchDir(), 'machines.csv');
    const rows = numbers.map((n) => `w-${n},a,${macOf(n)},/dev/sda\n`);
    writeFileSync(file, `name,pool,mac,disk\n${rows.join('')}`);
    const args = ['--machines', file, ...BOOT_ARGS];
    const relay = await cluster.relay();
    const [a, b] = await Promise.all([
      cluster.serve({ args }),
      cluster.serve({ args, port: relay.port }),
    ]);
    await expect.poll(async () => (await listMachines(a)).machines).toHaveLength(5);

    for (const n of numbers) {
      await a.api(`POST /machines/w-${n}/allow`);
      const addresses = ['127.0.0.2', '127.0.0.3'];
      const answers = await Promise.all([take(a, n, addresses[0]), take(b, n, addresses[1])]);
      expect(answers.map(({ status }) => status).sort()).toEqual([200, 403]);
      const winner = answers.findIndex(({ status }) => status === 200);
      const headers = (answer: (typeof answers)[0]) =>
        answer.json.ignition.config.merge[0].httpHeaders;
      expect(headers(await take([b, a][winner], n, addresses[winner]))).toEqual(
        headers(answers[winner]),
      );
    }
    await ask(b, `/ipxe?mac=${macOf(99)}`);
    await expect
      .poll(async () => (await listMachines(a)).unknown)
      .toMatchObject([{ mac: macOf(99) }]);

    await relay.close();
    expect((await take(b, 99)).status).toBe(503);
    expect((await ask(b, `/ipxe?mac=${macOf(1)}`)).text).toMatch(TO_DISK);
  });

  it('--rbac-login does not start without the right to make reviews', async () => {
    const { child } = await (await newCluster(api())).launch({ args: ['--rbac-login'] });
    expect(await child.exited).toBe(2);
    expect(child.output).toMatch(/--rbac-login: .*system:auth-delegator/);
  });
});
