import { readdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { saying } from '../../support/configs.ts';
import { got, listMachines, templateOf } from '../../support/machines.ts';
import type { ServerProcess } from '../../support/server-process.ts';
import { newSite, poolAt } from '../../support/site.ts';
import { startUpstream } from '../../support/upstream.ts';
import { checkIn, fetchCredential } from '../check-in/node.ts';

const MACHINES = 'name,pool,ip\nw-1,worker,192.0.2.1\nw-2,worker,192.0.2.2\n';
const version = (word: string) => ({
  'worker/a.ign': saying(word),
  'worker/own.bu.tpl': templateOf(`${word} {{.ip}}`),
});

async function start(settings: string, ...args: string[]) {
  const site = newSite({
    'machines.csv': MACHINES,
    'worker/pool.yaml': settings,
    ...version('one'),
  });
  const server = await site.serve(...args);
  await server.until('worker');
  const tokenOf = async (name: string): Promise<string> =>
    (await server.api(`POST /machines/${name}/tokens`)).json.token;
  return { site, server, w1: await tokenOf('w-1'), w2: await tokenOf('w-2') };
}

const status = (server: ServerProcess) => expect.poll(() => server.pool('worker'));
const history = async (server: ServerProcess) =>
  (await server.api('GET /pools/worker/revisions')).json.revisions.map(
    ({ number, state }: Record<string, string>) => `${number} ${state}`,
  );
const words = async (server: ServerProcess, token: string) => {
  const files = await got(server, token);
  return typeof files === 'string' ? files : `${files['/etc/word']}, ${files['/etc/own']}`;
};

describe('revisions in a directory', () => {
  it('walks through a change: diff, try, promote, roll back and unpin, across kills', async () => {
    const { site, w1, w2, server: first } = await start('publish: manual\n');
    let server = first;
    const killAndRestart = async () => {
      await server.stop('SIGKILL');
      server = await site.serve();
      await server.until('worker');
    };
    const original = (await server.fetch(w2)).text;
    expect((await site.cli('pool', 'promote', 'worker')).stderr).toContain('there is no candidate');

    await server.stop();
    site.write(version('two'));
    server = await site.serve();
    await status(server).toMatchObject({ state: 'ready', revision: 1, candidate: 2 });
    const diff = await site.cli('diff', 'worker', '--exit-code');
    expect(diff.code).toBe(1);
    expect(diff.stdout).toMatch(/from revision 1 to 2[^]*\/etc\/word[^]*one[^]*two/);
    expect((await server.api('GET /pools/worker/diff?contents=false')).text).not.toContain('two');
    expect((await site.cli('status')).stdout).toContain('1 (candidate 2)');
    expect(await server.metric('ign_server_pool_candidate')).toBe(2);

    expect((await site.cli('pool', 'try', 'worker', 'w-1')).stdout).toContain(
      'w-1 has yet to fetch',
    );
    const created = await server.api('POST /pools/worker/tokens', { candidate: true });
    await killAndRestart();
    expect(await words(server, w1)).toBe('two, two 192.0.2.1');
    expect(await words(server, w2)).toBe('one, one 192.0.2.2');
    expect(await got(server, created.json.token)).toEqual({ '/etc/word': 'two' });
    expect((await listMachines(server)).machines).toMatchObject([
      { revision: 2, outdated: false },
      { revision: 1, outdated: false },
    ]);

    expect((await server.api('POST /pools/worker/promote', { revision: 3 })).status).toBe(409);
    expect((await site.cli('pool', 'promote', 'worker', '2')).stdout).toContain(
      'serves revision 2',
    );
    expect((await listMachines(server)).machines[1].outdated).toBe(true);
    expect(await words(server, w2)).toBe('two, two 192.0.2.2');

    expect((await site.cli('pool', 'rollback', 'worker')).stdout).toContain('Pinned to revision 1');
    const audited = server.logs('audit').map(({ action, revision }) => `${action} ${revision}`);
    expect(audited).toEqual(expect.arrayContaining(['promoteRevision 2', 'rollBackRevision 1']));
    await killAndRestart();
    expect((await server.fetch(w2)).text).toBe(original);
    expect(await words(server, w1)).toBe('one, one 192.0.2.1');
    expect(await server.renders()).toBe(0);
    expect(await server.metric('ign_server_pool_pinned')).toBe(1);
    expect((await site.cli('pool', 'history', 'worker')).stdout).toMatch(
      /2 +previous.*\n1 +serving, pinned/,
    );

    expect((await site.cli('pool', 'unpin', 'worker')).stdout).toContain('Candidate 2 waits');
    site.write({ 'worker/pool.yaml': 'publish: auto\n' });
    await status(server).toMatchObject({ revision: 2, pinned: false });
  });

  it('stores nothing for one revision, numbers equal results once, and keeps only so many', async () => {
    const { site, server } = await start('', '--keep-revisions', '3');
    site.write({ 'worker/a.ign': `${saying('one')}\n\n` });
    await expect.poll(() => server.renders()).toBe(2);
    await server.until('worker');
    expect(await history(server)).toEqual(['1 serving']);
    expect(readdirSync(site.state)).not.toContain('collection-revisions');

    for (const [word, revision] of [
      ['two', 2],
      ['one', 1],
      ['three', 3],
      ['four', 4],
    ] as const) {
      site.write({ 'worker/a.ign': saying(word) });
      await status(server).toMatchObject({ state: 'ready', revision });
    }
    expect(await history(server)).toEqual(['4 serving', '3 previous', '2 previous']);
    const gone = await site.cli('pool', 'rollback', 'worker', '1');
    expect(gone.stderr).toContain('there is no revision 1; the pool keeps 4, 3, 2');
  });

  it('holds the candidate back for an overdue canary, until another is chosen', async () => {
    const { site, server, w1, w2 } = await start(
      'publish: booted\ncheckIn: true\ncheckInWithin: 1s\n',
    );
    site.write({ 'worker/a.ign': saying('two') });
    await status(server).toMatchObject({ candidate: 2 });
    await server.api('POST /pools/worker/try', { machines: ['w-1', 'w-2'] });
    await fetchCredential(server, w1);
    expect(await checkIn(server, await fetchCredential(server, w2))).toBe(204);

    await expect
      .poll(() => server.logs('canary overdue; the candidate is held back'))
      .toHaveLength(1);
    expect((await site.cli('status')).stdout).toMatch(/w-1 is overdue.*holds the candidate back/);
    expect(await server.metric('ign_server_pool_canaries_overdue')).toBe(1);
    expect(await server.pool('worker')).toMatchObject({ revision: 1, candidate: 2 });
    await site.cli('pool', 'try', 'worker', 'w-2', '--only');
    await status(server).toMatchObject({ revision: 2 });
  });

  it('promotes when a token has booted, though another was spent on an older candidate', async () => {
    const { site, server } = await start('publish: booted\ncheckIn: true\n');
    const fetchAsCanary = async (word: string, candidate: number) => {
      site.write({ 'worker/a.ign': saying(word) });
      await status(server).toMatchObject({ revision: 1, candidate });
      const body = { candidate: true, maxUses: 1 };
      const { token } = (await server.api('POST /pools/worker/tokens', body)).json;
      return fetchCredential(server, token);
    };
    const older = await fetchAsCanary('two', 2);
    const newer = await fetchAsCanary('three', 3);

    expect(await checkIn(server, older)).toBe(204);
    expect((await server.pool('worker')).canaries).toMatchObject([{ state: 'fetched' }]);
    expect(await checkIn(server, newer)).toBe(204);
    await status(server).toMatchObject({ revision: 3 });
  });

  it('publishes no candidate while pool.yaml is empty or missing', async () => {
    const { site, server, w1 } = await start('publish: manual\n');
    const settled = async () => (await server.api('GET /pools/worker?sync=true')).json;
    const held = { state: 'stale', revision: 1, candidate: 2 };
    const message = expect.stringContaining('pool.yaml: missing or empty, but it had publish');
    site.write({ 'worker/a.ign': saying('two') });
    await status(server).toMatchObject({ candidate: 2 });

    site.write({ 'worker/pool.yaml': '' });
    await status(server).toMatchObject({ ...held, failure: { message } });
    rmSync(join(site.pools, 'worker/pool.yaml'));
    expect(await settled()).toMatchObject({ ...held, failure: { message } });
    expect(await words(server, w1)).toBe('one, one 192.0.2.1');

    site.write({ 'worker/pool.yaml': '# publish: manual\n' });
    await status(server).toMatchObject({ state: 'ready', revision: 2 });
  });

  it("holds back and rolls back what a url pool's upstream gives", async () => {
    let word = 'one';
    const upstream = await startUpstream((_, response) => response.end(saying(word)));
    const site = newSite({ 'worker/pool.yaml': poolAt(upstream.url, 'publish: manual\n') });
    let server = await site.serve();
    await server.until('worker');
    const { token } = (await server.api('POST /pools/worker/tokens', {})).json;
    const served = () => got(server, token);

    word = 'two';
    await server.api('POST /pools/worker/render');
    await status(server).toMatchObject({ state: 'ready', revision: 1, candidate: 2 });
    expect(await served()).toEqual({ '/etc/word': 'one' });
    await server.api('POST /pools/worker/promote');
    expect(await served()).toEqual({ '/etc/word': 'two' });
    await server.api('POST /pools/worker/rollback');

    await server.stop('SIGKILL');
    server = await site.serve();
    await server.until('worker');
    expect(await served()).toEqual({ '/etc/word': 'one' });
    expect(await history(server)).toEqual(['2 previous', '1 serving']);
    expect(await server.renders()).toBe(0);
  });

  it('makes a machine wait whose row does not suit the templates of a rollback', async () => {
    const { site, server, w1 } = await start('');
    site.write({ 'worker/own.bu.tpl': templateOf('{{.name}}') });
    await status(server).toMatchObject({ revision: 2 });
    site.write({ 'machines.csv': 'name,pool\nw-1,worker\nw-3,worker\n' });
    await expect.poll(async () => (await listMachines(server)).machines[1].name).toBe('w-3');

    const { stderr } = await site.cli('pool', 'rollback', 'worker');
    expect(stderr).toMatch(/revision 1 cannot be served to 2 machines: machine w-1: own.bu.tpl:6/);
    expect(await got(server, w1)).toBe('503 machine-config-failed');
    site.write({ 'machines.csv': MACHINES });
    await expect.poll(() => words(server, w1)).toBe('one, one 192.0.2.1');
  });

  it('renders a lost candidate again, and refuses a rollback to a lost revision', async () => {
    const { site, server, w1 } = await start('publish: manual\n');
    site.write({ 'worker/a.ign': saying('two') });
    await status(server).toMatchObject({ candidate: 2 });
    const [two, one] = (await server.api('GET /pools/worker/revisions')).json.revisions;
    const lose = ({ digest }: { digest: string }) => {
      for (const folder of ['payloads', 'blobs']) rmSync(join(site.state, folder, digest));
    };
    await server.api('POST /pools/worker/try', { machines: ['w-1'] });
    lose(two);
    await expect.poll(() => words(server, w1)).toBe('two, one 192.0.2.1');

    await server.api('POST /pools/worker/promote');
    lose(one);
    const refused = await server.api('POST /pools/worker/rollback');
    expect([refused.status, refused.json.detail]).toEqual([
      409,
      expect.stringContaining('is lost'),
    ]);
    expect(await server.pool('worker')).toMatchObject({ revision: 2, pinned: false });
  });

  it('publishes nothing while the record, which may hold a pin, is damaged', async () => {
    const { site, server, w1 } = await start('');
    site.write({ 'worker/a.ign': saying('two') });
    await status(server).toMatchObject({ revision: 2 });
    await server.api('POST /pools/worker/rollback');
    await server.stop();
    const folder = join(site.state, 'collection-revisions');
    writeFileSync(join(folder, readdirSync(folder)[0]), '{');

    const next = await site.serve();
    await expect.poll(() => next.logs('render result not stored; retrying')).toHaveLength(1);
    expect(await words(next, w1)).toBe('one, one 192.0.2.1');
  });

  it('names the line of a setting that cannot work', async () => {
    const site = newSite({
      'a/pool.yaml': '\npublish: booted\n',
      'b/pool.yaml': 'publish: later\n',
    });
    const { stdout, stderr } = await site.cli('validate', 'pools');
    expect(stdout + stderr).toContain('pool.yaml:2:1: publish: booted needs checkIn: true');
    expect(stdout + stderr).toContain('pool.yaml:1:1: publish must be auto, manual or booted');
  });
});
