import { cpSync, readdirSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, it } from 'vitest';
import { DAY_MS, settableClock } from '../../support/clock.ts';
import { saying } from '../../support/configs.ts';
import { bootNode, startNode } from '../../support/ignition.ts';
import { untilSuiteEnds } from '../../support/lifetime.ts';
import { got, listMachines, templateOf } from '../../support/machines.ts';
import { findPrograms } from '../../support/programs.ts';
import type { ServerProcess } from '../../support/server-process.ts';
import { newSite } from '../../support/site.ts';
import { checkIn, fetchCredential } from '../check-in/node.ts';
import { ask, BOOT_ARGS, BOOT_TEMPLATE, macOf, take, TO_DISK, tokenIn } from './client.ts';

const hasIgnition = await findPrograms('ignition');
const UUID = '4c4c4544-0042-3510-8051-b7c04f4e3432';
const ROWS = [1, 2, 3, 4, 5, 6, 7].map((n) => `w-${n},worker,${macOf(n)},/dev/sda,\n`).join('');
const INVENTORY = `name,pool,mac,disk,uuid\n${ROWS}by-uuid,worker,,/dev/sdb,${UUID}\n`;
const FILES = {
  'machines.csv': INVENTORY,
  'worker/pool.yaml': 'checkIn: true\n',
  'worker/base.ign': saying('shared'),
  'worker/own.bu.tpl': templateOf('on {{.disk}}'),
  'worker/boot.ipxe.tpl': BOOT_TEMPLATE,
};

const machineOf = async (server: ServerProcess, name: string) =>
  (await listMachines(server)).machines.find((one: { name: string }) => one.name === name);
const scriptOf = async (server: ServerProcess, n: number) =>
  (await ask(server, `/ipxe?mac=${macOf(n).replaceAll(':', '-')}&uuid=`)).text;
const pointerTo = (source: string) => ({
  ignition: { version: '3.2.0', config: { replace: { source } } },
});

describe('with a boot listener', () => {
  const site = newSite(FILES, untilSuiteEnds());
  let server: ServerProcess;
  const allow = (name: string, ttlSeconds = 3600) =>
    server.api(`POST /machines/${name}/allow`, { ttlSeconds });
  beforeAll(async () => {
    server = await site.serve(...BOOT_ARGS, '--trust-proxy');
    await server.until('worker');
  });

  it('installs a machine once, and only in its window', async () => {
    expect((await ask(server, '/boot.ipxe')).text).toMatch(/^#!ipxe\n.*\/ipxe\?mac=\$\{.*&uuid=/s);
    expect(await scriptOf(server, 1)).toMatch(TO_DISK);
    expect((await take(server, 1)).status).toBe(404);

    expect((await site.cli('machine', 'allow', 'w-1', '--for', '90m')).stdout).toContain('1h30m');
    const { state, window } = await machineOf(server, 'w-1');
    expect(state).toBe('allowed');
    expect(Date.parse(window.expiresAt) - Date.parse(window.openedAt)).toBe(90 * 60_000);
    const url = `${server.bootUrl}/user-data?mac=${macOf(1)}`;
    expect(await scriptOf(server, 1)).toBe(`#!ipxe\nkernel k dev=/dev/sda url=${url}\nboot\n`);
    expect(await scriptOf(server, 2)).toMatch(TO_DISK);

    const token = tokenIn(await take(server, 1));
    expect(await got(server, token)).toMatchObject({ '/etc/own': 'on /dev/sda' });
    expect(await scriptOf(server, 1)).toMatch(TO_DISK);
    await expect.poll(async () => (await machineOf(server, 'w-1')).state).toBe('fetched');
    const headers = { authorization: `Bearer ${token}` };
    expect((await ask(server, '/ignition', { headers })).status).toBe(404);

    await site.cli('machine', 'revoke', 'w-1');
    expect((await take(server, 1)).status).toBe(404);
    expect(await got(server, token)).toBe('401 token-revoked');
    expect((await machineOf(server, 'w-1')).window).toBeUndefined();
    const audited = server.logs('audit').filter(({ machine }) => machine === 'w-1');
    expect(audited.map(({ action }) => action)).toEqual([
      'allowMachine',
      'takeWindow',
      'revokeMachine',
    ]);
    expect(server.child.output).not.toContain(token);

    await allow('w-1');
    expect((await machineOf(server, 'w-1')).state).toBe('allowed');
  });

  it('repeats its answer to the first address, and refuses and lists any other', async () => {
    await allow('w-2');
    const path = `/user-data?mac=${macOf(2)}`;
    expect((await ask(server, path, { method: 'HEAD' })).status).toBe(405);
    const first = await take(server, 2, '127.0.0.2');
    expect((await take(server, 2, '127.0.0.2')).json).toEqual(first.json);
    const headers = { 'x-forwarded-for': '127.0.0.2' };
    expect((await ask(server, path, { localAddress: '127.0.0.3', headers })).status).toBe(403);
    expect((await site.cli('machines')).stdout).toMatch(/w-2: 127\.0\.0\.2 .* 127\.0\.0\.3 /);
    expect(await server.metric('ign_server_boot_window_refusals_total')).toBe(1);

    await allow('w-2');
    expect(tokenIn(await take(server, 2, '127.0.0.3'))).not.toBe(tokenIn(first));
    expect((await machineOf(server, 'w-2')).window.refused).toBeUndefined();
    expect((await server.fetch(tokenIn(first))).status).toBe(200);
  });

  it('ends the token with the window, and keeps one token for a window that is renewed', async () => {
    await allow('w-3');
    await allow('w-3', 3);
    const token = tokenIn(await take(server, 3));
    const { tokens } = (await server.api('GET /tokens')).json;
    expect(tokens.filter(({ machine }: { machine: string }) => machine === 'w-3')).toHaveLength(1);
    await expect.poll(async () => (await take(server, 3)).status).toBe(404);
    expect(await got(server, token)).toBe('401 token-expired');
  });

  it('ends the window when the machine checks in', async () => {
    await allow('w-4');
    const token = tokenIn(await take(server, 4));
    await checkIn(server, await fetchCredential(server, token));
    await expect.poll(async () => (await take(server, 4)).status).toBe(404);
    expect(await machineOf(server, 'w-4')).toMatchObject({ state: 'booted' });
    expect((await server.fetch(token)).status).toBe(401);
  });

  it('knows a machine by its UUID, but not one that matches two rows', async () => {
    await allow('by-uuid');
    const script = async (mac: string) =>
      (await ask(server, `/ipxe?mac=${mac}&uuid=${UUID.toUpperCase()}`)).text;
    expect(await script(macOf(99))).toContain(`/user-data?uuid=${UUID}\n`);
    expect(await script(macOf(4))).toMatch(TO_DISK);
  });

  it.skipIf(!hasIgnition)('provisions the real client from /user-data', async () => {
    await allow('w-5');
    const node = await bootNode(pointerTo(`${server.bootUrl}/user-data?mac=${macOf(5)}`));
    expect(node.read('/etc/hostname').trim()).toBe('w-5');
    expect(node.read('/etc/own')).toBe('on /dev/sda');
  });

  it('lists a bounded number of unknown MACs until they have rows, and stores none', async () => {
    const stored = () =>
      readdirSync(site.state, { recursive: true, encoding: 'utf8' })
        .filter((name) => name.startsWith('collection-'))
        .filter((name) => /window|token/.test(name))
        .map((name) => [name, statSync(join(site.state, name)).mtimeMs]);
    const before = stored();
    for (let n = 0; n < 1001; n++) await ask(server, `/ipxe?mac=${`${n}`.padStart(12, 'a')}`);
    for (const query of ['mac=%0Ashell', 'mac=a&mac=b', '', `mac=${macOf(50)}&uuid=%24%7Bx%7D`]) {
      expect((await ask(server, `/ipxe?${query}`)).text).toMatch(TO_DISK);
      expect((await ask(server, `/user-data?${query}`)).status).toBe(404);
    }
    const { unknown } = await listMachines(server);
    expect(unknown).toHaveLength(1000);
    expect(unknown.at(-1)).toEqual({
      mac: macOf(50),
      address: '127.0.0.1',
      lastSeen: expect.any(String),
    });
    expect((await site.cli('machines')).stdout).toContain(macOf(50));
    expect(stored()).toEqual(before);

    site.write({ 'machines.csv': `${INVENTORY}new,worker,${macOf(50)},/dev/sda,\n` });
    await expect.poll(async () => (await listMachines(server)).unknown).toHaveLength(999);
  });

  it('keeps a machine waiting in iPXE while its row does not fit the script', async () => {
    site.write({ 'machines.csv': `${INVENTORY}bad,worker,${macOf(60)},/dev/sda || shell,\n` });
    const cause = /machine bad: \S*boot\.ipxe\.tpl:2:14: error: disk has a space/;
    expect((await site.cli('machine', 'allow', 'bad')).stderr).toMatch(cause);
    expect(await ask(server, `/ipxe?mac=${macOf(60)}`)).toMatchObject({ status: 503, text: '' });
    const { code, stdout, stderr } = await site.cli('validate', 'pools');
    expect(stdout + stderr).toMatch(/boot\.ipxe\.tpl:2:14: error: machine bad: disk has a space/);
    expect(code).toBe(1);
  });

  it('allows the machines that exist, and fails for the others', async () => {
    const { code, stdout, stderr } = await site.cli('machine', 'allow', 'w-6', 'w-66');
    expect([code, stdout]).toEqual([1, expect.stringContaining('w-6 installs')]);
    expect(stderr).toContain('1 of 2 not allowed: there is no machine "w-66"');
    expect((await site.cli('machine', 'allow', 'w-6', '--pool', 'worker')).code).toBe(2);
  });

  it('warns that a window is for the earlier row while an edit is not in force', async () => {
    site.write({ 'machines.csv': `${INVENTORY}w-6,worker,${macOf(70)},/dev/sda,\n` });
    const warning = async () => (await allow('w-6')).headers['pilotlight-warning'];
    await expect.poll(warning).toContain('latest edit is not in force');
    site.write({ 'machines.csv': INVENTORY });
  });

  it('does not install new hardware from the earlier row of the machine it replaces', async () => {
    const replaced = (disk: string) =>
      INVENTORY.replace(`${macOf(6)},/dev/sda`, `${macOf(71)},${disk}`);
    site.write({ 'machines.csv': replaced('/dev/nvme 0') });
    const warning = async () => (await allow('w-6')).headers['pilotlight-warning'];
    await expect.poll(warning).toContain('this row is not in force');
    expect((await ask(server, `/ipxe?mac=${macOf(71)}`)).status).toBe(503);
    site.write({ 'machines.csv': replaced('/dev/nvme0') });
    await expect.poll(() => scriptOf(server, 71)).toContain('dev=/dev/nvme0 ');
  });

  it('keeps the last good script when an edit breaks it', async () => {
    await allow('w-7');
    site.write({ 'worker/boot.ipxe.tpl': '#!ipxe\nkernel {{.typo}}\n' });
    const failure = async () => (await server.pool('worker')).failure?.message;
    await expect.poll(failure).toContain('variable typo');
    expect(await scriptOf(server, 7)).toContain('dev=/dev/sda');
  });
});

it.skipIf(!hasIgnition)(
  'keeps a window over a restart, and waits while it is unreadable',
  async () => {
    const site = newSite(FILES);
    const off = await site.serve();
    expect(off.bootUrl).toBe('');
    await off.until('worker');
    expect((await site.cli('machine', 'allow', 'w-1')).stderr).toContain('network boot is off');
    await off.stop();

    const on = await site.serve(...BOOT_ARGS, '--boot-url', 'http://boot.example.test/a/');
    expect(await scriptOf(on, 1)).toContain('url=http://boot.example.test/a/user-data?mac=');
    const token = tokenIn(await take(on, 1));
    await on.stop('SIGKILL');
    const again = await site.serve(...BOOT_ARGS);
    expect(tokenIn(await take(again, 1))).toBe(token);
    expect((await take(again, 1, '127.0.0.2')).status).toBe(403);
    await again.stop();

    const folder = join(site.state, 'collection-install-window');
    writeFileSync(join(folder, readdirSync(folder)[0]), '{');
    const damaged = await site.serve(...BOOT_ARGS);
    expect(await scriptOf(damaged, 2)).toMatch(TO_DISK);
    const node = startNode(pointerTo(`${damaged.bootUrl}/user-data?mac=${macOf(1)}`));
    await expect.poll(() => node.log).toMatch(/Service Unavailable[^]*attempt #2/);
    await node.stop();
  },
);

it('serves forty machines from the example with two commands', async () => {
  const site = newSite();
  cpSync(new URL('../../../examples/bare-metal/pools', import.meta.url), site.pools, {
    recursive: true,
  });
  const numbers = Array.from({ length: 40 }, (_, at) => at + 1);
  const rows = numbers.map((n) => `w-${n},worker,${macOf(n)},/dev/sda,192.0.2.${n + 10}\n`);
  site.write({ 'machines.csv': `name,pool,mac,disk,ip\n${rows.join('')}` });

  const server = await site.serve(...BOOT_ARGS);
  await server.until('worker');
  const { stdout, stderr } = await site.cli('machine', 'allow', '--pool', 'worker');
  expect(stdout.trim().split('\n')).toHaveLength(40);
  expect(stderr).toMatch(/^warning: user data points at [^\n]*\n$/);

  for (const n of numbers) {
    const [, path] = /ignition_url=http:\/\/[^/]+(\S+)/.exec(await scriptOf(server, n)) ?? [];
    expect(await got(server, tokenIn(await ask(server, path)))).toMatchObject({
      '/etc/hostname': `w-${n}\n`,
      '/etc/NetworkManager/system-connections/static.nmconnection': expect.stringContaining(
        `address1=192.0.2.${n + 10}/24`,
      ),
    });
  }
});

it('lets a machine wait whose window has ended only by a clock that jumped', async () => {
  const clock = settableClock();
  const site = newSite(FILES);
  Object.assign(site.env, clock.env);
  const server = await site.serve(...BOOT_ARGS);
  await server.until('worker');
  await server.api('POST /machines/w-1/allow', { ttlSeconds: 3600 });
  const status = async () => (await take(server, 1)).status;
  clock.set(30 * DAY_MS);
  await expect.poll(status).toBe(503);
  clock.set(0);
  await expect.poll(status).toBe(200);
});
