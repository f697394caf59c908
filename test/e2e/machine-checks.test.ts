import { readdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { saying } from '../support/configs.ts';
import { bootNode } from '../support/ignition.ts';
import { got, listMachines, templateOf } from '../support/machines.ts';
import { findPrograms } from '../support/programs.ts';
import type { ServerProcess } from '../support/server-process.ts';
import { newSite } from '../support/site.ts';

const ignition = await findPrograms('ignition');

const FILES = {
  'worker/a.ign': saying('first'),
  'worker/own.bu.tpl': templateOf('{{ .IP }}'),
  'machines.csv': 'name,pool,ip\nw-1,worker,192.0.2.1\nw-2,worker,192.0.2.2\n',
};

const failureOf = async (server: ServerProcess) => (await server.pool('worker')).failure?.message;

async function start() {
  const site = newSite(FILES);
  const server = await site.serve();
  await server.until('worker');
  const mint = async (name: string) => (await server.api(`POST /machines/${name}/tokens`)).json;
  return { site, server, mint, token: (await mint('w-1')).token };
}

describe('the server', () => {
  it.skipIf(!ignition)(
    'boots a machine with the bytes that `render --machine` prints',
    async () => {
      const { site, server, token } = await start();
      const node = await bootNode((await site.cli('machine', 'user-data', 'w-2')).stdout);
      expect([node.read('/etc/hostname'), node.read('/etc/own')]).toEqual(['w-2\n', '192.0.2.2']);
      const rendered = await site.cli('render', 'pools/worker', '--machine', 'w-1');
      expect((await server.fetch(token)).text).toBe(rendered.stdout);
      expect(await got(server, await server.token('worker'))).toEqual({ '/etc/word': 'first' });
    },
  );

  it('fails only a new row, and keeps the earlier row of a machine that worked', async () => {
    const { site, server, mint, token } = await start();
    const second = await mint('w-2');
    site.write({
      'machines.csv': 'name,pool,ip\nw-1,worker,\nw-2,worker,192.0.2.9\nw-3,worker,\n',
    });
    const third = await mint('w-3');
    expect(await got(server, token)).toMatchObject({ '/etc/own': '192.0.2.1' });
    expect(await got(server, second.token)).toMatchObject({ '/etc/own': '192.0.2.9' });
    expect(await got(server, third.token)).toBe('503 machine-config-failed');
    await expect
      .poll(async () => (await listMachines(server)).machines)
      .toMatchObject([
        { warning: expect.stringMatching(/^machines.csv:2: .*machine w-1: own.bu.tpl:6:/) },
        { name: 'w-2' },
        { error: expect.stringMatching(/^machine w-3: own.bu.tpl:6:/) },
      ]);
    expect((await site.cli('status')).stdout).toContain('cannot serve 1 machine: machine w-3');

    // A machine that is broken already does not hold a change back.
    site.write({ 'worker/a.ign': saying('second') });
    await expect.poll(() => got(server, token)).toMatchObject({ '/etc/word': 'second' });
  });

  it('holds back a change that breaks a machine, over a restart, until the rows fit it', async () => {
    const { site, server, token } = await start();
    site.write({ 'worker/a.ign': saying('second'), 'worker/own.bu.tpl': templateOf('{{.addr}}') });
    await expect
      .poll(() => server.pool('worker'))
      .toMatchObject({
        state: 'stale',
        failure: { message: expect.stringMatching(/break 2 machines: machine w-1: own.bu.tpl:6/) },
      });
    await server.stop();
    const again = await site.serve();
    expect(await got(again, token)).toMatchObject({
      '/etc/word': 'first',
      '/etc/own': '192.0.2.1',
    });
    await expect.poll(() => again.logs('payload rendered')).toHaveLength(1);

    // Garbage collection takes a payload that stays unpublished for long.
    rmSync(join(site.state, 'payloads', `${again.logs('payload rendered')[0].digest}`));
    // These rows fit only the new template, and the old rows only the old one.
    site.write({ 'machines.csv': 'name,pool,addr\nw-1,worker,192.0.2.5\n' });
    await expect
      .poll(() => got(again, token))
      .toMatchObject({ '/etc/word': 'second', '/etc/own': '192.0.2.5' });
    expect((await again.pool('worker')).state).toBe('ready');
  });

  it('protects the config of a machine that fails only its boot script', async () => {
    const site = newSite({ ...FILES, 'worker/boot.ipxe.tpl': '#!ipxe\nkernel {{.disk}}\n' });
    const server = await site.serve();
    await server.until('worker');
    const minted = await server.api('POST /machines/w-1/tokens');
    expect(minted.headers['pilotlight-warning'] ?? '').not.toContain('will wait');
    const first = async () => (await listMachines(server)).machines[0];
    await expect.poll(async () => (await first()).error).toContain('only its network boot');

    site.write({ 'machines.csv': 'name,pool,ip\nw-1,worker,\n' });
    await expect.poll(async () => (await first()).warning).toContain('not in force');
    site.write({ 'worker/own.bu.tpl': templateOf('{{.addr}}') });
    await expect.poll(() => failureOf(server)).toContain('break 1 machine');
    expect(await got(server, minted.json.token)).toMatchObject({ '/etc/own': '192.0.2.1' });
  });

  it('holds back a template that does not fit the check-in', async () => {
    const site = newSite({ ...FILES, 'worker/pool.yaml': 'checkIn: true\n' });
    const server = await site.serve();
    await server.until('worker');
    const { token } = (await server.api('POST /machines/w-1/tokens')).json;
    const config = {
      ignition: { version: '3.2.0' },
      storage: { files: [{ path: '/etc/pilotlight' }] },
    };
    site.write({ 'worker/b.ign.tpl': JSON.stringify(config) });
    await expect.poll(() => failureOf(server)).toContain('break 2 machines');
    expect(await got(server, token)).toMatchObject({ '/etc/own': '192.0.2.1' });
    expect((await site.cli('validate', 'pools')).stdout).toContain('w-1, w-2: lies under');
  });

  it('stores lost templates and deleted machine tokens again', async () => {
    const { site, server, token } = await start();
    rmSync(join(site.state, 'collection-machine-token'), { recursive: true });
    await server.stop();
    const blobs = join(site.state, 'blobs');
    const before = readdirSync(blobs).sort();
    rmSync(blobs, { recursive: true });
    const again = await site.serve();
    await expect.poll(() => readdirSync(blobs).sort()).toEqual(before);
    await expect.poll(() => got(again, token)).toMatchObject({ '/etc/own': '192.0.2.1' });
  });

  it('ignores a broken template in a pool without machines', async () => {
    const site = newSite({ 'worker/a.ign': saying('a'), 'worker/own.bu.tpl': '{{if' });
    await (await site.serve()).until('worker');
    expect((await site.cli('validate', '--strict', 'pools')).code).toBe(0);
  });
});

describe('validate', () => {
  const broken = {
    ...FILES,
    'machines.csv': 'name,pool,ip\nw-1,worker,\nw-2,worker,\nw-3,worker,1\nw-4,wroker,1\n',
  };

  it.each([
    ['pools'],
    ['pools/worker'],
    ['pools/machines.csv'],
    ['pools/machines.csv', 'pools/worker'],
  ])('names the machines, the file and the line, given %s', async (...paths) => {
    const { code, stdout } = await newSite(broken).cli('validate', ...paths);
    expect(stdout.trim().split('\n')).toEqual([
      expect.stringMatching(/^pools\/worker\/own.bu.tpl:6:\d+: error: .*machines w-1, w-2: /),
      expect.stringMatching(/^pools\/machines.csv:5: error: .*did you mean worker\?/),
      'Not valid: 2 errors, 0 warnings',
    ]);
    expect(code).toBe(1);
  });

  it('reports a name that is no host name', async () => {
    const site = newSite({ 'worker/a.ign': saying('a'), 'machines.csv': 'name,pool\na_b,worker' });
    expect((await site.cli('validate', 'pools')).stdout).toContain(
      'pools/worker: error: machine a_b: the name must be a host name',
    );
  });

  it('leaves alone a machines.yaml beside a folder that has no use for it', async () => {
    const site = newSite({ 'worker/a.ign': saying('a'), 'machines.yaml': 'kind: Machine' });
    expect((await site.cli('validate', 'pools/worker')).code).toBe(0);
    expect((await site.cli('validate', 'pools')).code).toBe(1);
  });

  it("checks the machines of a pool's Secret", async () => {
    const secret = {
      kind: 'Secret',
      metadata: {
        name: 'worker',
        annotations: { 'hypershift.openshift.io/ignition-config': 'true' },
      },
      stringData: { config: saying('a'), 'own.bu.tpl': FILES['worker/own.bu.tpl'] },
    };
    const site = newSite({ ...broken, 'secret.json': JSON.stringify(secret) });
    const { stdout } = await site.cli(
      'validate',
      'pools/secret.json',
      '--machines',
      'pools/machines.csv',
    );
    expect(stdout).toMatch(
      /machines w-1, w-2: .*\(line 6 of own.bu.tpl\)\nNot valid: 1 error, 0 warnings/,
    );
  });
});

it('render --machine refuses a machine that is not in the pool', async () => {
  const site = newSite({ ...FILES, 'edge/a.ign': saying('a') });
  const errorOf = async (...args: string[]) => (await site.cli('render', ...args)).stderr;
  expect(await errorOf('pools/edge', '--machine', 'w-1')).toContain('is in pool worker');
  expect(await errorOf('pools/worker', '--machine', 'w-9')).toContain('has no machine "w-9"');
});
