import { beforeAll, expect, test } from 'vitest';
import { configWith, saying } from '../../support/configs.ts';
import { untilSuiteEnds } from '../../support/lifetime.ts';
import { writeFiles } from '../../support/scratch.ts';
import type { ServerProcess } from '../../support/server-process.ts';
import { newSite } from '../../support/site.ts';

const site = newSite({ 'a/a.ign': saying('a'), 'b/a.ign': saying('b') }, untilSuiteEnds());
writeFiles(site.dir, { 'own.ign': configWith({ '/etc/own': 'mine' }), 'broken.ign': '{"a":' });
let server: ServerProcess;
beforeAll(async () => {
  server = await site.serve('--public-url', 'https://boot.example.test');
  for (const pool of ['a', 'b']) await server.until(pool);
});

const token = (line: string) => site.cli('token', ...line.split(' '));

test('create prints user data alone, and list shows its token without the secret', async () => {
  const { stdout, stderr } = await token(
    'create a --ttl 1h --max-uses 2 --hostname web-1 --config own.ign',
  );
  const secret = JSON.parse(stdout).ignition.config.merge[0].httpHeaders[0].value.slice(7);
  const id = /^Created node token (\w{12})\. [^\n]+\n$/.exec(stderr)?.[1];
  expect((await server.fetch(secret)).text).toContain(btoa('mine'));

  const table = (await token('list a')).stdout;
  expect(table).toMatch(/^ID +KIND +STATE +ISSUED +ENDS +USES +HOSTNAME +LAST USED +FROM\n/);
  expect(table).toMatch(new RegExp(`\n${id} +node +live .* in \\w+ +1/2 +web-1 .* 127.0.0.1\n$`));
  expect(table).not.toContain(secret);
  const listed = JSON.parse((await token('list a --json')).stdout);
  expect(listed).toEqual((await server.api('GET /pools/a/tokens')).json);
});

test.each(['create', 'rotate'])(
  '%s --json keeps the kernel argument and its warning',
  async (verb) => {
    const { stdout, stderr } = await token(`${verb} b --json --format karg`);
    const minted = JSON.parse(stdout);
    expect(JSON.parse(atob(minted.kernelArgument.split(',')[1]))).toEqual(minted.userData);
    expect(stderr).toContain('/proc/cmdline; prefer a short-lived node token');
    expect((await server.fetch(minted.token)).status).toBe(200);
  },
);

test('revoke takes an id, and the token is then listed only with --all', async () => {
  const { id } = (await server.api('POST /pools/b/tokens')).json;
  expect(await token(`revoke b ${id}`)).toEqual({
    code: 0,
    stdout: `Token ${id} is revoked.\n`,
    stderr: '',
  });
  expect((await token('list b')).stdout).not.toContain(id);
  expect((await token('list b --all')).stdout).toMatch(new RegExp(`${id} +node +revoked`));
});

test('revoke takes the token itself, and says when user data must be replaced', async () => {
  const { id, token: leaked } = (await server.api('POST /pools/b/tokens/rotate')).json;
  const { stdout, stderr } = await token(`revoke b ${leaked} --json`);
  expect(JSON.parse(stdout)).toEqual({ id });
  expect(stderr).toMatch(/^warning: that was the current token.*new user data\n$/);
  expect((await server.fetch(leaked)).status).toBe(401);
});

test.each([
  ['create a --hostname a_b', 1, '--hostname: '],
  ['create a --config broken.ign', 1, 'broken.ign:1:'],
  ['create a --config absent.ign', 2, '--config: '],
  ['create a --ttl 60', 2, '--ttl: expected a duration'],
  ['create a --https-proxy proxy:3128', 1, '--https-proxy: must be'],
  ['rotate a --grace 9999d', 1, '--grace: must be at most ten years'],
  ['revoke a 0123456789ab', 1, 'pool a has no token with that id'],
])('token %s fails in one line, in the words that were typed', async (line, code, start) => {
  const result = await token(line);
  expect(result).toMatchObject({ code, stdout: '', stderr: expect.stringMatching(/^.+\n$/) });
  expect(result.stderr).toContain(`pilotlight: ${start}`);
});
