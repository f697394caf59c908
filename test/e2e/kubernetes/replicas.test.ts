import { randomBytes, randomUUID } from 'node:crypto';
import { describe, expect, it } from 'vitest';
import { digestOf } from '../../../src/base/digest.ts';
import { API_SERVER_PROGRAMS } from '../../support/api-server.ts';
import { type Cluster, newCluster, useApiServer } from '../../support/cluster.ts';
import { configWith, saying, wordIn } from '../../support/configs.ts';
import { WRITE_VERBS } from '../../support/kube-audit.ts';
import { got, templateOf } from '../../support/machines.ts';
import { findPrograms } from '../../support/programs.ts';
import { scratchDir, writeFiles } from '../../support/scratch.ts';
import type { ServerProcess } from '../../support/server-process.ts';
import { nodePoolSecret, tokenSecret } from '../../support/token-secret.ts';
import { leadWith } from './leader.ts';

const times = <T>(count: number, make: (index: number) => T) =>
  Array.from({ length: count }, (_, index) => make(index));

async function renders(replicas: ServerProcess[]) {
  const counts = await Promise.all(replicas.map((replica) => replica.renders()));
  return counts.reduce((sum, count) => sum + count);
}

async function writes({ requests }: Cluster) {
  return (await requests({ verb: WRITE_VERBS, resource: ['secrets', 'events'] })).length;
}

/** `count` requests, ten at a time, and the statuses that they got. */
async function load(count: number, fetch: (index: number) => Promise<{ status: number }>) {
  const statuses = new Set<number>();
  const indexes = times(count, (index) => index).values();
  await Promise.all(
    times(10, async () => {
      for (const index of indexes) statuses.add((await fetch(index)).status);
    }),
  );
  return [...statuses];
}

describe.skipIf(!(await findPrograms(...API_SERVER_PROGRAMS)))('two replicas', () => {
  const api = useApiServer();

  it('refuse no token of a Secret just made, and render each distinct config once', async () => {
    const cluster = await newCluster(api());
    const replicas = await cluster.servePair();
    const tokens = times(50, () => randomUUID());
    const configOf = (index: number) => `config ${index % 5}`;
    const expectServed = (pair: ServerProcess[], index: number) =>
      Promise.all(
        pair.map(async (replica) => {
          let answer = await replica.fetch(tokens[index]);
          while (answer.status === 503) answer = await replica.fetch(tokens[index]);
          expect(answer.status).toBe(200);
          expect(wordIn(answer.bytes)).toBe(configOf(index));
        }),
      );

    for (const [index, token] of tokens.entries()) {
      const config = saying(configOf(index));
      await cluster.secrets.create(nodePoolSecret(`pool-${index}`, config, { token }));
      await expectServed(replicas, index);
    }
    expect(await renders(replicas)).toBe(5);
    const parts = await cluster.secrets.list({ labelSelector: 'pilotlight.dev/kind=payload' });
    expect(parts).toHaveLength(5);

    await Promise.all(replicas.map((replica) => replica.stop()));
    const restarted = await cluster.servePair();
    await expect.poll(() => restarted.flatMap((one) => one.logs('took the lease'))).toHaveLength(1);
    for (const index of tokens.keys()) await expectServed(restarted, index);
    for (const replica of restarted) {
      const { pools } = (await replica.api('GET /pools')).json;
      expect(pools).toMatchObject(times(50, () => ({ state: 'ready' })));
    }
    expect(await renders(restarted)).toBe(0);
  });

  it("honour each other's rotations at once, and lose none that race", async () => {
    const cluster = await newCluster(api());
    await cluster.secrets.create(nodePoolSecret('worker', saying('hi')));
    const replicas = await cluster.servePair();
    for (const replica of replicas) await replica.until('worker');
    const rotate = async (index: number): Promise<string> => {
      const answer = await replicas[index % 2].api('POST /pools/worker/tokens/rotate', {});
      expect(answer.status).toBe(200);
      return answer.json.token;
    };

    for (let index = 0; index < 50; index++) {
      expect((await replicas[(index + 1) % 2].fetch(await rotate(index))).status).toBe(200);
    }
    const tokens = await Promise.all(times(20, rotate));
    for (const replica of replicas) {
      expect(await load(20, (index) => replica.fetch(tokens[index]))).toEqual([200]);
    }
    expect(await renders(replicas)).toBe(1);
  });

  it('write next to nothing for 1,000 fetches, or for a config that keeps failing', async () => {
    const cluster = await newCluster(api());
    await cluster.secrets.create(nodePoolSecret('good', saying('hi'), { token: 'good' }));
    await cluster.secrets.create(nodePoolSecret('bad', '{"ignition":', { token: 'bad' }));
    const replicas = await cluster.servePair();
    for (const replica of replicas) {
      await replica.until('good');
      await replica.until('bad', 'failed');
    }
    await expect.poll(cluster.events).toHaveLength(2);

    const before = await writes(cluster);
    expect(await load(1000, (index) => replicas[index % 2].fetch('good'))).toEqual([200]);
    await Promise.all(replicas.map((replica) => replica.stop()));
    const after = await writes(cluster);
    expect(after - before).toBeLessThanOrEqual(2);

    // A new leader tries the config again.
    const next = await cluster.serve();
    await expect.poll(() => next.logs('render failed')).toHaveLength(1);
    expect(await load(50, () => next.fetch('bad'))).toEqual([503]);
    await next.stop();
    expect(await writes(cluster)).toBe(after);
  });

  it('ask the API server once a second however many bad tokens come, or not at all', async () => {
    const cluster = await newCluster(api());
    await cluster.secrets.create(nodePoolSecret('worker', saying('hi')));
    const strict = await cluster.serve();
    await strict.until('worker');
    const lenient = await cluster.serve({ args: ['--unknown-token', 'retry'] });
    await lenient.until('worker');
    // The replicas' own chores: following Secrets, and loading and sweeping payloads.
    const isChore = ({ verb, uri }: { verb: string; uri: string }) =>
      verb === 'watch' || /(kind%3Dpayload|payload%3D|\/pilotlight-peer-token)/.test(uri);
    const reads = async () =>
      (await cluster.requests({ resource: 'secrets', verb: ['get', 'list'] })).filter(
        (request) => !isChore(request),
      ).length;
    const flood = async (replica: ServerProcess) => {
      const answers = await Promise.all(times(100, () => replica.fetch(randomUUID())));
      return [...new Set(answers.map(({ status }) => status))];
    };

    const before = await reads();
    expect(await flood(lenient)).toEqual([511]);
    expect(await reads()).toBe(before);

    const startedAt = performance.now();
    for (let wave = 0; wave < 3; wave++) expect(await flood(strict)).toContain(401);
    const seconds = Math.ceil((performance.now() - startedAt) / 1000);
    expect((await reads()) - before).toBeLessThanOrEqual(seconds + 1);
  });

  it("follow machines' tokens and rows during --shutdown-delay", async () => {
    const cluster = await newCluster(api());
    const dir = writeFiles(scratchDir(), { 'machines.csv': 'name,pool,rack\nw-1,worker,a\n' });
    const args = ['--machines', `${dir}/machines.csv`, '--shutdown-delay', '10m'];
    const files = { config: saying('one'), 'own.bu.tpl': templateOf('{{.rack}}') };
    await cluster.secrets.create(tokenSecret('worker', files));
    const leader = await cluster.serve({ args });
    await leader.until('worker');
    const stopping = await cluster.serve({ args });
    const mint = async () => (await leader.api('POST /machines/w-1/tokens', {})).json;
    const earlier = await mint();
    await expect.poll(() => got(stopping, earlier.token)).toMatchObject({ '/etc/own': 'a' });

    void stopping.stop('SIGTERM');
    await expect.poll(() => stopping.logs('shutting down')).toHaveLength(1);
    const { token } = await mint();
    expect(await got(stopping, token)).toMatchObject({ '/etc/own': 'a' });

    await leader.api(`DELETE /tokens/${earlier.id}`);
    await expect.poll(() => got(stopping, earlier.token)).toBe('401 token-revoked');

    writeFiles(dir, { 'machines.csv': 'name,pool,rack\nw-1,worker,b\n' });
    await expect.poll(() => got(stopping, token)).toMatchObject({ '/etc/own': 'b' });
    await Promise.all([leader.stop('SIGKILL'), stopping.stop('SIGKILL')]);
  });

  it('serve a 5 MB incompressible payload that another has rendered', async () => {
    const payload = Buffer.from(
      configWith({ '/noise': randomBytes(5_000_000).toString('latin1') }),
    );
    const cluster = await leadWith(api(), payload);
    await cluster.secrets.create(nodePoolSecret('large', 'any', { token: 'large' }));
    const replicas = await cluster.servePair();
    for (const replica of replicas) {
      await replica.until('large');
      await expect.poll(async () => (await replica.fetch('large')).status).toBe(200);
      expect(digestOf((await replica.fetch('large')).bytes)).toBe(digestOf(payload));
    }
    expect(await renders(replicas)).toBe(0);
    const parts = await cluster.secrets.list({ labelSelector: 'pilotlight.dev/kind=payload' });
    expect(parts.length).toBeGreaterThan(5);
  });
});
