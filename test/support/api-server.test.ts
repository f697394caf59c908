import { readFile } from 'node:fs/promises';
import { Client } from 'undici';
import { afterAll, beforeAll, describe, expect, it, onTestFinished } from 'vitest';
import { API_SERVER_PROGRAMS, startApiServer, type ApiServer } from './api-server.ts';
import { findPrograms } from './programs.ts';
import { startRelay } from './relay.ts';

describe.skipIf(!(await findPrograms(...API_SERVER_PROGRAMS)))('the test API server', () => {
  let api: ApiServer;
  beforeAll(async () => {
    api = await startApiServer();
  });
  afterAll(() => api?.stop());

  /** A client that knows only a kubeconfig, whose account may list Secrets. */
  async function connect(port?: number) {
    const namespace = await api.createNamespace();
    const rules = [{ apiGroups: [''], resources: ['secrets'], verbs: ['list'] }];
    const account = await api.createAccount(namespace, rules);
    const config = JSON.parse(await readFile(await api.kubeconfig(account, { port }), 'utf8'));
    const [{ cluster }] = config.clusters;
    const client = new Client(cluster.server, {
      connect: { ca: atob(cluster['certificate-authority-data']) },
    });
    onTestFinished(() => client.destroy());

    async function list(plural: string, headersTimeout?: number) {
      const { statusCode, body } = await client.request({
        method: 'GET',
        path: `/api/v1/namespaces/${namespace}/${plural}`,
        headers: { authorization: `Bearer ${config.users[0].user.token}` },
        headersTimeout,
      });
      await body.dump();
      return statusCode;
    }
    return { account, list };
  }

  it('holds an account to its Role, and records its requests across a crash', async () => {
    const { account, list } = await connect();
    expect([await list('secrets'), await list('pods')]).toEqual([200, 403]);

    await api.kill();
    await expect(list('secrets')).rejects.toThrow();
    await api.restart();
    expect(await list('secrets')).toBe(200);

    const requests = await api.requests({ user: account.user, verb: 'list' });
    expect(requests.map(({ resource }) => resource)).toEqual(['secrets', 'pods', 'secrets']);
  });

  it('can be cut off, silenced and refused by a relay', async () => {
    const relay = await startRelay(api.port);
    onTestFinished(() => relay.close());
    const { list } = await connect(relay.port);
    expect(await list('secrets')).toBe(200);

    relay.silence();
    await expect(list('secrets', 100)).rejects.toMatchObject({ code: 'UND_ERR_HEADERS_TIMEOUT' });
    const connections = relay.connections;
    const unanswered = list('secrets');
    await expect.poll(() => relay.connections).toBeGreaterThan(connections);
    relay.cut();
    await expect(unanswered).rejects.toMatchObject({ code: 'ECONNRESET' });

    await relay.refuse();
    await expect(list('secrets')).rejects.toMatchObject({ code: 'ECONNREFUSED' });
    await relay.recover();
    expect(await list('secrets')).toBe(200);
  });
});
