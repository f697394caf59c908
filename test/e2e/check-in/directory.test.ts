import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { describe, expect, it, onTestFinished } from 'vitest';
import { checkPayload } from '../../../src/ignition/check.ts';
import { Child, run } from '../../support/child.ts';
import { cleanEnv, pilotlight } from '../../support/cli.ts';
import { configWith, filesIn, saying } from '../../support/configs.ts';
import { call } from '../../support/http.ts';
import { freePort } from '../../support/ports.ts';
import { findPrograms, programPath } from '../../support/programs.ts';
import { IGNITION_HEADERS } from '../../support/server-process.ts';
import { newSite, poolAt } from '../../support/site.ts';
import { startUpstream } from '../../support/upstream.ts';
import {
  checkIn,
  credentialIn,
  CURL_CONFIG,
  fetchCredential,
  machineStates,
  nodeStates,
  provision,
  UNIT,
} from './node.ts';

const WORKER = { 'worker/a.ign': saying('worker'), 'worker/pool.yaml': 'checkIn: true\n' };
const QUICK = 'checkIn: true\ncheckInWithin: 1s\n';

async function start(files: Record<string, string>, ...args: string[]) {
  const site = newSite(files);
  const server = await site.serve(...args);
  for (const pool of new Set(
    Object.keys(files).flatMap((path) => /^(.*)\//.exec(path)?.[1] ?? []),
  )) {
    await server.until(pool);
  }
  const mint = async (of: string, body?: object) =>
    (await server.api(`POST ${of}/tokens`, body)).json;
  return { site, server, mint };
}

describe.skipIf(!(await findPrograms('ignition', 'systemd-analyze')))('a real node', () => {
  it('goes from new to fetched to booted, or to overdue, across restarts', async () => {
    const address = ['--addr', `127.0.0.1:${await freePort()}`];
    const { site, server, mint } = await start(
      {
        ...WORKER,
        'edge/a.ign': saying('edge'),
        'edge/pool.yaml': QUICK,
        'machines.csv': 'name,pool\nw-1,worker\ne-1,edge\n',
      },
      ...address,
    );
    expect(await machineStates(server)).toEqual({ 'w-1': 'new', 'e-1': 'new' });
    const { id, token, userData } = await mint('/machines/w-1', { maxUses: 2 });
    const node = await provision(userData);
    await provision((await mint('/machines/e-1')).userData);
    expect(await machineStates(server)).toMatchObject({ 'w-1': 'fetched' });
    const { digest } = (await server.pool('worker')).payload;
    expect(server.logs('request')[0]).toMatchObject({ hostname: 'w-1', digest });

    await server.stop();
    // The unit starts while no server answers, and keeps trying.
    const curl = node.run();
    await expect.poll(() => curl.output).toContain('curl: (7)');
    const second = await site.serve(...address);
    const waited = await site.cli('machines', '--wait', 'w-1');
    expect(waited).toMatchObject({ code: 0, stdout: expect.stringMatching(/w-1 .* booted /) });
    expect(await curl.exited).toBe(0);
    expect(await second.metric('ign_server_check_in_seconds_count')).toBe(1);
    expect((await second.fetch(token)).headers['pilotlight-reason']).toBe('token-spent');
    expect(second.child.output).not.toContain(credentialIn(node.read(CURL_CONFIG)));

    await second.stop();
    const third = await site.serve(...address);
    expect(await machineStates(third)).toEqual({ 'w-1': 'booted', 'e-1': 'overdue' });
    expect(await third.metric('ign_server_nodes_overdue', { pool: 'edge' })).toBe(1);
    expect((await third.api('GET /nodes')).json.nodes).toMatchObject([
      { hostname: 'e-1', state: 'overdue' },
      { hostname: 'w-1', tokenId: id, digest, bootedAt: expect.any(String) },
    ]);
    const { tokens } = (await third.api('GET /pools/worker/tokens?all=true')).json;
    expect(tokens.at(-1)).toMatchObject({ id, state: 'spent', lastUsedFrom: '127.0.0.1' });
    const failed = await site.cli('machines', '--wait');
    expect(failed).toMatchObject({ code: 1, stderr: expect.stringContaining('overdue: e-1') });
    expect((await site.cli('machines', '--state', 'new,overdue')).stdout).toMatch(
      /^MACHINE.*\ne-1.*\n$/,
    );
  });

  it('gets, gzipped, a valid unit that runs once', async () => {
    // The files of a large folder are not kept in memory, but its settings must be.
    const large = configWith({ '/etc/large': 'x'.repeat(100_000) });
    const { server } = await start({ ...WORKER, 'worker/b.ign': large });
    const node = await provision(
      (await server.api('GET /pools/worker/user-data?compress=true')).json,
    );
    expect(node.read('/etc/word')).toBe('worker');
    expect(node.root.get(CURL_CONFIG)?.mode).toBe(0o600);
    expect(node.read('/etc/systemd/system-preset/20-ignition.preset')).toContain(
      'enable pilotlight-check-in.service',
    );
    expect(await run([await programPath('systemd-analyze'), 'verify', node.dir + UNIT])).toBe('');

    expect(await node.run().exited).toBe(0);
    expect(await nodeStates(server, 'worker')).toEqual(['booted']);
    const [, condition] = /^ConditionPathExists=(.*)$/m.exec(node.read(UNIT)) ?? [];
    expect(existsSync(join(node.dir, condition))).toBe(true);
    expect(await node.run('ExecStopPost').exited).toBe(0);
    expect(existsSync(join(node.dir, condition))).toBe(false);
  });
});

describe('check-in', () => {
  it('is added in every spec, to the payload of a URL, and to no other pool', async () => {
    const upstream = await startUpstream((_request, response) =>
      response.end(configWith({ '/etc/word': 'far' }, '3.5.0')),
    );
    const { server } = await start(
      {
        'far/pool.yaml': poolAt(upstream.url, 'checkIn: true\n'),
        'plain/a.ign': saying('plain'),
      },
      '--public-url',
      'https://boot.example.test/prefix/',
    );
    const token = await server.token('far');
    for (const version of ['3.1.0', '3.2.0', '3.3.0', '3.4.0', '3.5.0']) {
      const accept = `application/vnd.coreos.ignition+json;version=${version}`;
      const plain = await server.fetch(token, { headers: { accept } });
      const zipped = await server.fetch(token, { headers: { accept }, path: '/ignition.gz' });
      for (const text of [plain.text, gunzipSync(zipped.bytes).toString()]) {
        expect(JSON.parse(text).ignition.version).toBe(version);
        expect(checkPayload(Buffer.from(text)).findings).toEqual([]);
        expect(filesIn(text)[CURL_CONFIG]).toContain(
          'url = "https://boot.example.test/prefix/check-in"',
        );
      }
    }
    expect((await server.fetch(await server.token('plain'))).text).not.toContain('pilotlight');
  });

  it('tells apart nodes with one token and address, and counts a second fetch as the same node', async () => {
    const kernelArguments = { shouldExist: ['quiet'] };
    const { server } = await start({
      ...WORKER,
      'worker/pool.yaml': QUICK,
      'kargs/a.ign': configWith({}, '3.3.0', { kernelArguments }),
      'kargs/pool.yaml': QUICK,
    });
    for (const pool of ['kargs', 'worker']) {
      const token = await server.token(pool);
      await fetchCredential(server, token);
      expect(await checkIn(server, await fetchCredential(server, token))).toBe(204);
    }
    await expect.poll(() => nodeStates(server, 'worker')).toEqual(['booted', 'overdue']);
    expect(await nodeStates(server, 'kargs')).toEqual(['booted']);
    expect(await server.metric('ign_server_nodes_overdue')).toBe(1);
  });

  it('takes only its own credential, which fetches nothing and is harmless when replayed', async () => {
    const { site, server, mint } = await start({
      ...WORKER,
      'machines.csv': 'name,pool\nw-1,worker\n',
    });
    const { token } = await mint('/machines/w-1');
    for (const wrong of [undefined, 'a.b']) expect(await checkIn(server, wrong)).toBe(401);
    expect((await server.fetch('unknown')).status).toBe(401);
    await server.stop();
    expect(existsSync(join(site.state, 'collection-node-history'))).toBe(false);

    const again = await site.serve();
    const credential = await fetchCredential(again, token);
    for (const wrong of [token, `e${credential}`, credential.slice(0, -1), `${credential}.`]) {
      expect(await checkIn(again, wrong)).toBe(401);
    }
    expect((await again.fetch(credential)).status).toBe(401);
    expect((await again.api('GET /nodes', undefined, credential)).status).toBe(401);
    expect(await checkIn(again, credential)).toBe(204);
    const { machines } = (await again.api('GET /machines')).json;
    expect(await checkIn(again, credential)).toBe(204);
    // Neither a replay nor an operator's look at the config changes what is known.
    expect((await again.fetch(token)).status).toBe(200);
    expect((await again.api('GET /machines')).json.machines).toEqual(machines);

    await fetchCredential(again, token);
    expect(await checkIn(again, credential)).toBe(204);
    expect(await machineStates(again)).toEqual({ 'w-1': 'fetched' });
    expect(again.logs('check-in')).toHaveLength(1);
  });

  it('ends a limited token even if the fetch was lost with the server', async () => {
    const { site, server, mint } = await start(WORKER);
    const { token } = await mint('/pools/worker', { maxUses: 2, hostname: 'web-1' });
    const credential = await fetchCredential(server, token);
    await server.stop('SIGKILL');
    const again = await site.serve();
    expect(await checkIn(again, credential)).toBe(204);
    expect((await again.api('GET /nodes')).json.nodes).toMatchObject([
      { hostname: 'web-1', state: 'booted' },
    ]);
    expect((await again.fetch(token)).headers['pilotlight-reason']).toBe('token-spent');
    expect((await site.cli('token', 'create', 'worker', '--max-uses', '9')).stderr).toContain(
      'the first check-in ends this token',
    );
  });

  it('stays on while pool.yaml has an error', async () => {
    const { site, server } = await start(WORKER);
    const token = await server.token('worker');
    site.write({ 'worker/pool.yaml': 'checkIn: true\ncheckInWithin: 5\n' });
    const { failure } = await server.until('worker', 'stale');
    expect(failure.message).toContain('pool.yaml:2:1: checkInWithin must be a duration');
    expect(await checkIn(server, await fetchCredential(server, token))).toBe(204);
  });

  it('keeps back a payload that it does not fit, and says so if that payload serves already', async () => {
    const { site, server } = await start(WORKER);
    const token = await server.token('worker');
    const links = [{ path: '/etc/pilotlight', target: '/var/elsewhere' }];
    site.write({ 'worker/b.ign': configWith({}, '3.2.0', { storage: { links } }) });
    await expect.poll(async () => (await server.pool('worker')).failure).toBeDefined();
    const { failure } = await server.until('worker', 'stale');
    expect(failure).toMatchObject({
      stage: 'check-in',
      message: expect.stringContaining('/etc/pilotlight'),
    });
    expect(await checkIn(server, await fetchCredential(server, token))).toBe(204);
    expect(await site.cli('validate', 'pools')).toMatchObject({
      code: 1,
      stdout: expect.stringMatching(/check-in cannot add .*\/etc\/pilotlight/),
    });

    site.write({ 'worker/pool.yaml': 'checkIn: false\n' });
    await server.until('worker');
    await server.stop();
    const again = await site.serve();
    site.write(WORKER);
    await expect.poll(async () => (await again.pool('worker')).failure?.stage).toBe('check-in');
    await expect
      .poll(async () => (await again.fetch(token)).headers['pilotlight-reason'])
      .toBe('check-in-conflict');
    site.write({ 'worker/pool.yaml': 'checkIn: false\n' });
    await again.until('worker');
    expect((await again.fetch(token)).text).toContain('/var/elsewhere');
  });
});

describe('a machine', () => {
  it('ends its install window by checking in, and a wait does not count an earlier boot', async () => {
    const bootAddress = `127.0.0.1:${await freePort()}`;
    const mac = '52:54:00:00:00:04';
    const files = { ...WORKER, 'machines.csv': `name,pool,mac\nw-1,worker,${mac}\n` };
    const { site, server } = await start(files, '--boot-addr', bootAddress);
    const allow = () => server.api('POST /machines/w-1/allow', { ttlSeconds: 3600 });
    async function install() {
      await allow();
      const { json } = await call(`http://${bootAddress}/user-data?mac=${mac}`);
      const token = json.ignition.config.merge[0].httpHeaders[0].value.replace('Bearer ', '');
      expect(await checkIn(server, await fetchCredential(server, token))).toBe(204);
      expect((await server.fetch(token)).headers['pilotlight-reason']).toBe('token-spent');
      expect((await call(`http://${bootAddress}/user-data?mac=${mac}`)).status).toBe(404);
    }
    await install();

    await allow();
    const env = cleanEnv({ PILOTLIGHT_SERVER: server.urls.admin });
    const wait = new Child(pilotlight('machines', '--wait', 'w-1'), { cwd: site.dir, env });
    onTestFinished(() => wait.kill());
    await expect.poll(() => wait.output).toContain('w-1: allowed');
    await server.api('DELETE /machines/w-1/tokens');
    await expect.poll(() => wait.output).toContain('w-1: new');
    await install();
    expect(await wait.exited).toBe(0);
  });

  it('is outdated once its own config would differ, with or without check-in', async () => {
    const template = configWith({}, '3.2.0', {
      storage: { files: [{ path: '/etc/ip', contents: { source: 'data:,{{.ip}}' } }] },
    });
    const { site, server, mint } = await start({
      'worker/a.ign': saying('worker'),
      'worker/ip.ign.tpl': template,
      'machines.csv': 'name,pool,ip,rack\na,worker,1,x\nb,worker,2,x\nc,worker,3,x\n',
    });
    for (const name of ['a', 'b']) {
      await server.fetch((await mint(`/machines/${name}`)).token, { headers: IGNITION_HEADERS });
    }
    const outdated = async () =>
      (await server.api('GET /machines?outdated=true')).json.machines.map(
        ({ name }: { name: string }) => name,
      );
    expect(await outdated()).toEqual([]);
    site.write({ 'machines.csv': 'name,pool,ip,rack\na,worker,9,x\nb,worker,2,y\nc,worker,8,x\n' });
    await expect.poll(outdated).toEqual(['a']);
    expect((await site.cli('machines', '--outdated')).stdout).toMatch(/^MACHINE.*\na .* yes .*\n$/);
    site.write({ 'worker/a.ign': saying('changed') });
    await expect.poll(outdated).toEqual(['a', 'b']);

    const { code, stderr } = await site.cli('machines', '--wait', 'a', '--timeout', '1ms');
    expect([code, stderr]).toEqual([
      1,
      expect.stringMatching(/not asked to check in.*not booted within/s),
    ]);
    expect((await site.cli('machines', '--wait', 'z')).stderr).toContain('there is no machine "z"');
  });
});
