import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { Child, type Command, DIE_WITH_PARENT } from '../../support/child.ts';
import { saying } from '../../support/configs.ts';
import { bootNode } from '../../support/ignition.ts';
import { findPrograms } from '../../support/programs.ts';
import { writeFiles } from '../../support/scratch.ts';
import { newSite } from '../../support/site.ts';
import { startUpstream } from '../../support/upstream.ts';
import { newChain, testController } from '../../tls/pki.ts';

const POOLS = { 'a/a.ign': saying('hello') };
const ignition = await findPrograms('ignition');

/** Runs a command in a mount namespace of its own, where `file` is the kernel command line. */
const withCmdline = (file: string, command: Command): Command => [
  ...(['unshare', '--map-root-user', '--mount', 'sh', '-c'] as const),
  ...['mount --bind "$0" /proc/cmdline && exec "$@"', file, ...DIE_WITH_PARENT, ...command],
];
const mayMount = (await new Child(withCmdline('/dev/null', ['true'])).exited) === 0;

/** A server with its own certificate for 127.0.0.1, whose CA is the last of a bundle. */
async function serveWithBundle(others: number, ...args: string[]) {
  const site = newSite(POOLS);
  const chains = await Promise.all(Array.from({ length: others }, () => newChain()));
  const { ca, pair } = await newChain();
  const bundle = [...chains.map((chain) => chain.ca), ca].join('\n');
  writeFiles(site.dir, { crt: pair.cert, key: pair.key, bundle });
  const files = ['--cert-file', 'crt', '--key-file', 'key', '--ca-file', 'bundle'];
  await (await site.serve(...files, ...args)).until('a');
  return site;
}

describe.skipIf(!ignition)('the real client', () => {
  test.skipIf(!mayMount)('boots from --format karg on its kernel command line', async () => {
    const site = newSite(POOLS);
    await (await site.serve()).until('a');
    const flags = ['--format', 'karg', '--ttl', '1h', '--hostname', 'pxe-1'];
    const { stdout, stderr } = await site.cli('token', 'create', 'a', ...flags);
    expect(stderr).toContain('can read this token in /proc/cmdline\n');
    expect(stderr).not.toContain('over the limit');

    writeFiles(site.dir, { cmdline: `ro ${stdout.trim()} quiet\n` });
    const node = await bootNode(saying('from the platform'), {
      signal: testController().signal,
      wrapper: (command) => withCmdline(join(site.dir, 'cmdline'), command),
    });
    expect([node.read('/etc/word'), node.read('/etc/hostname')]).toEqual(['hello', 'pxe-1\n']);
  });

  test('boots with a bundle of CAs, --compress and proxy settings', async () => {
    const site = await serveWithBundle(2);
    const { url, requests } = await startUpstream((_request, response) => response.end());
    const proxy = url.replace('//', '//me:100%25@');
    const flags = ['--compress', '--https-proxy', proxy, '--no-proxy', '127.0.0.1, .example.test'];
    const { stdout } = await site.cli('user-data', 'a', '--json', ...flags);
    expect(JSON.parse(stdout).ignition).toMatchObject({
      config: { merge: [{ compression: 'gzip' }] },
      proxy: { httpsProxy: proxy, noProxy: ['127.0.0.1', '.example.test'] },
    });
    const node = await bootNode(stdout, { signal: testController().signal });
    expect([node.read('/etc/word'), requests]).toEqual(['hello', []]);
  });
});

test('it warns of a host that the certificate does not cover, and of too many bytes', async () => {
  const site = await serveWithBundle(30, '--public-url', 'https://[2001:db8::1]:9090');
  const json = await site.cli('user-data', 'a');
  expect(json.stdout).toContain('"https://[2001:db8::1]:9090/ignition"');
  expect(json.stderr).toMatch(
    /^warning: .*not cover \[2001:db8::1\].*\nwarning: .*16384 for AWS\n$/,
  );

  const karg = await site.cli('user-data', 'a', '--format', 'karg', '--json');
  expect(JSON.parse(karg.stdout).kernelArgument).toMatch(/^ignition\.config\.url=data:/);
  expect(karg.stderr).toContain('over the limit of 2048');
  expect((await site.cli('token', 'create', 'a', '--json')).stderr).toContain('16384 for AWS');
});

test("does not advise a node token in place of a machine's, which has the templates", async () => {
  const site = newSite({ ...POOLS, 'machines.csv': 'name,pool\nw-1,a\n' });
  await (await site.serve()).until('a');
  const { stderr } = await site.cli('machine', 'user-data', 'w-1', '--format', 'karg');
  expect(stderr).toContain('can read this token in /proc/cmdline\n');
});
