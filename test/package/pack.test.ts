import { cpSync, readFileSync, symlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { beforeAll, describe, expect, it, onTestFinished } from 'vitest';
import manifest from '../../package.json' with { type: 'json' };
import { Child, run } from '../support/child.ts';
import { cleanEnv } from '../support/cli.ts';
import { call } from '../support/http.ts';
import { untilSuiteEnds } from '../support/lifetime.ts';
import { scratchDir } from '../support/scratch.ts';

const ROOT = fileURLToPath(new URL('../..', import.meta.url));
const SOURCES = [
  'build.js',
  'package.json',
  'tsconfig.json',
  'README.md',
  'src',
  'docs',
  'examples',
  'charts',
];

/** `npm pack` rebuilds `dist`, so it runs on a copy of the checkout. Gives the tarball. */
async function pack(copy: string) {
  for (const path of SOURCES) cpSync(join(ROOT, path), join(copy, path), { recursive: true });
  symlinkSync(join(ROOT, 'node_modules'), join(copy, 'node_modules'));
  await run(['npm', 'pack', '--offline', `--cache=${copy}/cache`], { cwd: copy, env: cleanEnv() });
  return join(copy, `${manifest.name}-${manifest.version}.tgz`);
}

describe('the package that npm pack makes, with no other installed', () => {
  const whenDone = untilSuiteEnds();
  let home: string;
  let command: string;

  beforeAll(async () => {
    home = scratchDir(whenDone);
    command = join(home, manifest.bin.pilotlight);
    const tarball = await pack(scratchDir(whenDone));
    await run(['tar', '--extract', '--strip-components=1', '--file', tarball], { cwd: home });
  });

  it('gives its version and its help', async () => {
    const options = { cwd: scratchDir(), env: cleanEnv() };
    expect(await run([command, '--version'], options)).toBe(`${manifest.version}\n`);
    expect(await run([command, 'serve', '--help'], options)).toMatch(/--pools[^]*Examples:/);
  });

  it('serves a payload and the status page from an empty folder', async () => {
    const cwd = scratchDir();
    const ports = ['--addr', '--admin-addr', '--metrics-addr'].map((flag) => `${flag}=127.0.0.1:0`);
    const pools = `--pools=${home}/examples/pools`;
    const server = new Child([command, 'serve', pools, ...ports], { cwd, env: cleanEnv() });
    onTestFinished(() => server.kill());
    const listening = /^.*"msg":"listening".*\n/m;
    await expect.poll(() => server.output, { timeout: 100_000 }).toMatch(listening);
    const { nodes, admin } = JSON.parse(server.output.match(listening)[0]);

    const beside = { cwd, env: cleanEnv({ PILOTLIGHT_SERVER: admin }) };
    await run([command, 'status', 'worker', '--wait'], beside);
    const [authorization] = /Bearer [^"]+/.exec(
      await run([command, 'user-data', 'worker'], beside),
    );
    const ca = readFileSync(join(cwd, 'state/tls/ca.crt'), 'utf8');
    const payload = await call(`${nodes}/ignition`, { ca, headers: { authorization } });
    expect(payload.text).toContain('/etc/motd.d/pilotlight');
    expect((await call(`${admin}/`)).text).toContain('<title>');
  });

  it('has the licences of the libraries that are built in', () => {
    const text = readFileSync(join(dirname(command), 'LICENCES.txt'), 'utf8');
    for (const name of ['fastify', '@kubernetes/client-node'] as const) {
      expect(text).toContain(`${name}@${manifest.dependencies[name]}`);
      expect(text).toContain(readFileSync(join(ROOT, 'node_modules', name, 'LICENSE'), 'utf8'));
    }
  });
});
