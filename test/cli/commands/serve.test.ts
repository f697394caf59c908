import { expect, onTestFinished, test } from 'vitest';
import { run } from '../../support/child.ts';
import { saying, wordIn } from '../../support/configs.ts';
import { findPrograms } from '../../support/programs.ts';
import { ServerProcess } from '../../support/server-process.ts';
import { newSite } from '../../support/site.ts';
import { startUpstream } from '../../support/upstream.ts';

const programs = await findPrograms('curl');

async function refusal(args: string[], env?: NodeJS.ProcessEnv) {
  const { child } = new ServerProcess(['--pools', 'pools', ...args], { cwd: newSite().dir, env });
  onTestFinished(() => child.kill());
  const code = await child.exited;
  expect(child.output).toMatch(/^pilotlight: [^\n]+\n$/);
  return { code, line: child.output };
}

test.each([
  ['--hold', '8'],
  ['--pools', 'nowhere'],
  ['--cert-file', 'without-a-key'],
  ['--admin-token-file', 'nowhere'],
  ['--public-url', 'https://boot.example.test/ignition'],
])('%s %s stops start-up with one line that names the flag', async (flag, value) => {
  expect(await refusal([flag, value])).toEqual({ code: 2, line: expect.stringContaining(flag) });
});

test("given one pool's folder for --pools, status says what makes a pool", async () => {
  const site = newSite({ 'a.ign': saying('hello') });
  await site.serve();
  expect((await site.cli('status')).stdout).toContain('each subfolder');
});

test('a bad environment variable is named', async () => {
  const { code, line } = await refusal([], { PILOTLIGHT_RENDER_TIMEOUT: 'soon' });
  expect([code, line]).toEqual([2, expect.stringContaining('PILOTLIGHT_RENDER_TIMEOUT')]);
});

test('a port in use is blamed on its flag', async () => {
  const { host } = new URL((await startUpstream(() => {})).url);
  const { code, line } = await refusal(['--metrics-addr', host]);
  expect([code, line]).toEqual([1, expect.stringMatching(/--metrics-addr: .* is in use/)]);
});

test.skipIf(!programs)('--welcome prints a curl line that works when pasted', async () => {
  const site = newSite({ 'worker/a.ign': saying('hello') });
  const server = await site.serve('--welcome', '--state-dir', "it's here");
  await expect.poll(() => server.child.output).toContain('Admin API');
  await expect.poll(() => server.logs('payload rendered')).toHaveLength(1);
  const [, rest] = /^ {2}curl (.*)$/m.exec(server.child.output) ?? [];
  const output = await run(['sh', '-c', `"$0" --silent ${rest}`, programs?.curl ?? 'curl'], {
    env: { PATH: process.env.PATH },
  });
  expect(wordIn(output.slice(output.indexOf('{')))).toBe('hello');
});
