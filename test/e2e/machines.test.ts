import { readdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { configWith, saying } from '../support/configs.ts';
import { got, listMachines as list } from '../support/machines.ts';
import { newSite } from '../support/site.ts';

const POOLS = { 'worker/a.ign': saying('worker'), 'edge/a.ign': saying('edge') };

async function start(files: Record<string, string>) {
  const site = newSite({ ...POOLS, ...files });
  const server = await site.serve();
  for (const pool of ['worker', 'edge']) await server.until(pool);
  const mint = async (name: string, body?: object): Promise<{ id: string; token: string }> => {
    const answer = await server.api(`POST /machines/${name}/tokens`, body);
    expect(answer.status, answer.text).toBe(201);
    return answer.json;
  };
  return { site, server, mint };
}

describe("a machine's token", () => {
  it('follows it to another pool, waits while it is gone, and ends when it is deleted', async () => {
    const { site, server, mint } = await start({ 'machines.csv': 'name,pool\nw-1,worker\n' });
    const { id, token } = await mint('w-1');
    expect(await got(server, token)).toEqual({ '/etc/word': 'worker', '/etc/hostname': 'w-1\n' });
    site.write({ 'machines.csv': 'name,pool\nw-1,edge\n' });
    await expect.poll(() => got(server, token)).toMatchObject({ '/etc/word': 'edge' });
    expect((await site.cli('machine', 'delete', 'w-1')).stderr).toContain('remove its row first');

    rmSync(join(site.pools, 'machines.csv'));
    await expect.poll(() => got(server, token)).toBe('503 machine-missing');
    expect(await list(server)).toMatchObject({ machines: [], missing: ['w-1'] });
    expect((await site.cli('token', 'list')).stdout).toMatch(new RegExp(`${id} .* w-1 `));
    expect((await site.cli('machine', 'delete', 'w-1')).code).toBe(0);
    expect(await got(server, token)).toBe('401 token-unknown');

    site.write({ 'machines.csv': 'name,pool\nw-1,worker\n' });
    await expect.poll(() => list(server)).toMatchObject({ machines: [{ state: 'new' }] });
  });

  it("is not expected to wait in iPXE if it is a canary's, and the candidate has a script", async () => {
    const { site, server } = await start({
      'machines.csv': 'name,pool,mac\nw-1,worker,52:54:00:00:00:01\n',
      'worker/pool.yaml': 'publish: manual\n',
    });
    site.write({ 'worker/boot.ipxe.tpl': '#!ipxe\nexit\n' });
    await expect
      .poll(async () => (await server.api('GET /pools/worker')).json.candidate)
      .toBeTruthy();
    const warnings = async () => (await site.cli('machine', 'allow', 'w-1')).stderr;
    expect(await warnings()).toContain('no boot.ipxe.tpl in the revision that serves');
    expect((await site.cli('pool', 'try', 'worker', 'w-1')).code).toBe(0);
    expect(await warnings()).not.toContain('boot.ipxe.tpl');
  });

  it('is spent, revoked alone or revoked with the others, and each change is audited', async () => {
    const { site, server, mint } = await start({
      'machines.csv': 'name,pool\na,worker\nb,worker\n',
    });
    const [once, leaked, other] = [
      await mint('a', { maxUses: 1 }),
      await mint('a'),
      await mint('b'),
    ];
    const made = await site.cli('machine', 'user-data', 'a', '--ttl', '1h', '--json');
    const { token } = JSON.parse(made.stdout);
    expect(await got(server, once.token)).toMatchObject({ '/etc/hostname': 'a\n' });
    expect(await got(server, once.token)).toBe('401 token-spent');

    await site.cli('token', 'revoke', leaked.token);
    expect(await got(server, leaked.token)).toBe('401 token-revoked');
    expect((await server.fetch(token)).status).toBe(200);
    await site.cli('machine', 'revoke', 'a');
    expect(await got(server, token)).toBe('401 token-revoked');
    expect((await server.fetch(other.token)).status).toBe(200);

    const about = { machine: 'a', pool: 'worker', result: 'done' };
    await expect
      .poll(() => server.logs('audit').slice(-3))
      .toMatchObject([
        { ...about, action: 'createMachineToken' },
        { ...about, action: 'revokeAnyToken', tokenId: leaked.id },
        { ...about, action: 'revokeMachine' },
      ]);
    expect(server.child.output).not.toContain(leaked.token);
  });
});

describe('the inventory', () => {
  it('stays in force while its file has an error, after a restart too', async () => {
    const { site, server, mint } = await start({ 'machines.csv': 'name,pool\nw-1,worker\n' });
    const { token } = await mint('w-1');
    site.write({ 'machines.csv': 'name,pool\nw-1,edge\nw-2,storage\n' });
    const errors = ['machines.csv:3: error: machine w-2: there is no pool "storage"'];
    await expect.poll(() => list(server)).toMatchObject({ errors });
    expect((await site.cli('status')).stdout).toContain(errors[0]);

    await server.stop('SIGKILL');
    const again = await site.serve();
    expect(await got(again, token)).toMatchObject({ '/etc/word': 'worker' });
    expect(await list(again)).toMatchObject({
      machines: [{ name: 'w-1', state: 'fetched' }],
      errors,
    });
    site.write({ 'storage/a.ign': saying('storage') });
    await expect.poll(() => got(again, token)).toMatchObject({ '/etc/word': 'edge' });
  });

  it('is stored again if its blob is lost, and a damaged token makes its machine wait', async () => {
    const { site, server, mint } = await start({ 'machines.csv': 'name,pool\nw-1,worker\n' });
    const folder = join(site.state, 'collection-machine-token');
    const damaged = await mint('w-1');
    const [file] = readdirSync(folder);
    const intact = await mint('w-1');
    await server.stop();
    writeFileSync(join(folder, file), '{');
    rmSync(join(site.state, 'blobs'), { recursive: true });

    const again = await site.serve();
    expect(await got(again, damaged.token)).toBe('503 store-unavailable');
    await expect.poll(() => got(again, intact.token)).toMatchObject({ '/etc/word': 'worker' });
  });

  it('must be readable at the first start, if a flag names it', async () => {
    await expect(newSite(POOLS).serve('--machines', 'typo.csv')).rejects.toThrow(
      '--machines typo.csv',
    );
  });
});

it("warns of a node token whose config does not fit the pool's new payload", async () => {
  const { site, server } = await start({});
  const config = configWith({ '/opt/site/address': '192.0.2.7' });
  const { id } = (await server.api('POST /pools/worker/tokens', { config })).json;
  const links = [{ path: '/opt/site', target: '/var/site' }];
  site.write({
    'worker/b.ign': JSON.stringify({ ignition: { version: '3.2.0' }, storage: { links } }),
  });
  const warnings = async () => (await server.pool('worker')).payload.warnings.join();
  await expect.poll(warnings).toContain(`cannot serve 1 node token: token ${id}: `);
  await server.api(`DELETE /tokens/${id}`);
  expect(await warnings()).not.toContain(id);
});
