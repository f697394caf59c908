import { once } from 'node:events';
import { rmSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { runCli } from '../support/cli.ts';
import { configWith, saying, wordIn } from '../support/configs.ts';
import { got, templateOf } from '../support/machines.ts';
import { freePort } from '../support/ports.ts';
import { newSite } from '../support/site.ts';

const embedding = `variant: fcos
version: 1.3.0
storage:
  files: [{ path: /etc/embedded, contents: { local: text } }]
`;

test('status --wait judges what was saved just before, wherever the pool reads it', async () => {
  const site = newSite({
    'worker/pool.yaml': 'include: [../../shared]\nfilesDir: ../../files',
    'worker/a.bu': embedding,
    '../shared/a.ign': saying('one'),
    '../files/text': 'text',
  });
  const server = await site.serve();
  await server.until('worker');
  // The API is asked directly, since the server would notice the edit while a command starts.
  const state = async () => (await server.api('GET /pools/worker?sync=true')).json.state;

  site.write({ '../shared/a.ign': '{' });
  expect(await state()).toBe('stale');
  expect(await site.cli('status', 'worker', '--wait')).toMatchObject({ code: 1 });

  site.write({ '../shared/a.ign': saying('two') });
  expect(await site.cli('status', 'worker', '--wait')).toMatchObject({ code: 0 });
  expect(wordIn((await server.fetch(await server.token('worker'))).text)).toBe('two');

  rmSync(join(site.dir, 'files/text'));
  expect(await state()).toBe('stale');

  site.write({ '../files/text': 'text', 'new/a.ign': '{' });
  const { pools } = (await server.api('GET /pools?sync=true')).json;
  expect(pools).toMatchObject([{ name: 'new' }, { name: 'worker' }]);
  expect(await site.cli('status', '--wait')).toMatchObject({ code: 1 });
  expect(await site.cli('status', 'worker', '--wait')).toMatchObject({ code: 0 });
  expect((await site.cli('status', 'none', '--wait')).stderr).toContain('there is no pool "none"');
});

test('status --wait judges the inventory too', async () => {
  const site = newSite({
    'machines.csv': 'name,pool,ip\nw-1,worker,1\n',
    'worker/a.ign': saying('one'),
    'worker/own.bu.tpl': templateOf('{{.ip}}'),
    'other/a.ign': saying('other'),
  });
  const server = await site.serve();
  const gate = (...pool: string[]) => site.cli('status', ...pool, '--wait');
  const failure = (text: string) => ({ code: 1, stdout: expect.stringContaining(text) });
  expect(await gate()).toMatchObject({ code: 0 });
  const { token } = (await server.api('POST /machines/w-1/tokens', {})).json;

  site.write({ 'machines.csv': 'name,pool,ip\nw-1,wroker,1\n' });
  expect((await server.api('GET /pools/worker?sync=true')).status).toBe(503);
  expect(await gate('worker')).toMatchObject(failure('there is no pool "wroker"'));

  site.write({ 'machines.csv': 'name,pool,ip\nw-1,worker,\nw-2,worker,\n' });
  expect(await gate('worker')).toMatchObject(failure('2 rows: machines.csv:2'));
  expect(await gate('other')).toMatchObject({ code: 0 });

  // The template is refused until the rows have its column.
  site.write({ 'machines.csv': 'name,pool,ip\nw-1,worker,1\n' });
  site.write({ 'worker/own.bu.tpl': templateOf('{{.disk}}') });
  expect(await gate()).toMatchObject(failure('would break 1 machine'));
  site.write({ 'machines.csv': 'name,pool,disk\nw-1,worker,sda\nn-1,new,\n' });
  site.write({ 'new/a.ign': saying('new') });
  expect(await gate('worker')).toMatchObject({ code: 0 });
  expect(await got(server, token)).toMatchObject({ '/etc/own': 'sda' });
});

test('status --wait works, with a warning, on a server that refuses the query', async () => {
  const older = createServer(({ url = '' }, response) => {
    response.writeHead(url.includes('?') ? 400 : 200, { 'content-type': 'application/json' });
    response.end(JSON.stringify({ name: 'worker', state: 'ready' }));
  });
  const port = await freePort();
  await once(older.listen(port, '127.0.0.1'), 'listening');
  onTestFinished(() => void older.close());
  const { state, write } = newSite();
  write({ '../state/admin-token': 'x'.repeat(40) });

  const args = ['--server', `http://127.0.0.1:${port}`, '--state-dir', state];
  expect(await runCli(['status', 'worker', '--wait', ...args])).toMatchObject({
    code: 0,
    stderr: expect.stringContaining('too old to read its inputs'),
  });
});

test('status --wait judges check-in, although turning it on changes no input', async () => {
  const site = newSite({ 'worker/a.ign': configWith({ '/etc/pilotlight/check-in.curl': 'ours' }) });
  const server = await site.serve();
  await server.until('worker');

  site.write({ 'worker/pool.yaml': 'checkIn: true' });
  expect((await server.api('GET /pools/worker?sync=true')).json.state).not.toBe('ready');
  const { code, stdout, stderr } = await site.cli('status', 'worker', '--wait');
  expect([code, stdout + stderr]).toEqual([1, expect.stringContaining('check-in cannot add')]);
});
