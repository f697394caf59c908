import { cpSync, mkdirSync, readdirSync, readFileSync, symlinkSync } from 'node:fs';
import { isBuiltin } from 'node:module';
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
const SOURCES = ['package.json', 'tsconfig.json', 'README.md', 'src', 'docs', 'examples', 'charts'];

/** `npm pack` rebuilds `dist`, so it runs on a copy of the checkout. Gives the tarball. */
async function pack(copy: string) {
  for (const path of SOURCES) cpSync(join(ROOT, path), join(copy, path), { recursive: true });
  symlinkSync(join(ROOT, 'node_modules'), join(copy, 'node_modules'));
  await run(['npm', 'pack', '--offline', `--cache=${copy}/cache`], { cwd: copy, env: cleanEnv() });
  return join(copy, `${manifest.name}-${manifest.version}.tgz`);
}

/** Needs no registry: the declared dependencies, and no others, are links into the checkout. */
async function install(tarball: string, home: string) {
  await run(['tar', '--extract', '--strip-components=1', '--file', tarball], { cwd: home });
  for (const name of Object.keys(manifest.dependencies)) {
    const link = join(home, 'node_modules', name);
    mkdirSync(dirname(link), { recursive: true });
    symlinkSync(join(ROOT, 'node_modules', name), link);
  }
}

describe('the package that npm pack makes', () => {
  const whenDone = untilSuiteEnds();
  let home: string;
  let command: string;

  beforeAll(async () => {
    home = scratchDir(whenDone);
    command = join(home, manifest.bin.pilotlight);
    await install(await pack(scratchDir(whenDone)), home);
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

  it('declares all that it imports, on demand too', () => {
    const dist = dirname(command);
    const code = readdirSync(dist)
      .filter((name) => name.endsWith('.js'))
      .map((name) => readFileSync(join(dist, name), 'utf8'))
      .join('\n');
    const imports = code.matchAll(/(?:^(?:import|\}).* from |^import |\bimport\()"([^."][^"]*)"/gm);
    const packages = [...imports]
      .filter(([, path]) => !isBuiltin(path))
      .map(([, path]) => /^(@[^/]+\/)?[^/]+/.exec(path)[0]);
    expect(packages).toContain('@kubernetes/client-node');
    expect(packages.filter((name) => !(name in manifest.dependencies))).toEqual([]);
  });
});
