import { cpSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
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

/** `npm pack` rebuilds `dist`, so it runs on a copy of the checkout. Returns the tarball's path. */
async function pack(copy: string) {
  for (const path of SOURCES) cpSync(join(ROOT, path), join(copy, path), { recursive: true });
  symlinkSync(join(ROOT, 'node_modules'), join(copy, 'node_modules'));
  await run(['npm', 'pack', '--offline', `--cache=${copy}/cache`], { cwd: copy, env: cleanEnv() });
  return join(copy, `${manifest.name}-${manifest.version}.tgz`);
}

describe('the package that npm pack makes, installed in an empty project', () => {
  const whenDone = untilSuiteEnds();
  let modules: string;
  let home: string;
  let command: string;

  beforeAll(async () => {
    const project = scratchDir(whenDone);
    modules = join(project, 'node_modules');
    home = join(modules, manifest.name);
    command = join(modules, '.bin/pilotlight');
    const tarball = await pack(scratchDir(whenDone));
    writeFileSync(join(project, 'package.json'), '{}');
    // The install is offline and its cache is empty, so it fails if the package has a dependency.
    await run(['npm', 'install', '--offline', `--cache=${project}/cache`, tarball], {
      cwd: project,
      env: cleanEnv(),
    });
  });

  it('takes at most 15 MB, and brings no other package', async () => {
    const bytes = parseInt(await run(['du', '--summarize', '--block-size=1', modules]));
    expect(bytes).toBeLessThanOrEqual(15_000_000);
    expect(readdirSync(modules).filter((name) => !name.startsWith('.'))).toEqual([manifest.name]);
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
    const text = readFileSync(join(home, 'dist/LICENCES.txt'), 'utf8');
    for (const name of ['fastify', '@kubernetes/client-node'] as const) {
      expect(text).toContain(`${name}@${manifest.devDependencies[name]}`);
      expect(text).toContain(readFileSync(join(ROOT, 'node_modules', name, 'LICENSE'), 'utf8'));
    }
  });

  it('lists the bundled libraries, and no others, in a CycloneDX file', () => {
    const sbom = JSON.parse(readFileSync(join(home, 'dist/sbom.cdx.json'), 'utf8'));
    expect(sbom.bomFormat).toBe('CycloneDX');
    expect(sbom.metadata.component.purl).toBe(`pkg:npm/pilotlight@${manifest.version}`);

    const purls = sbom.components.map(({ purl }) => decodeURIComponent(purl));
    for (const name of ['fastify', '@kubernetes/client-node', 'lru-cache', 'pino', 'undici']) {
      expect(purls).toContain(`pkg:npm/${name}@${manifest.devDependencies[name]}`);
    }
    expect(new Set(purls).size).toBe(purls.length);

    const names = sbom.components.map(({ name }) => name);
    expect(names, "Fastify's router is bundled with it").toContain('find-my-way');
    for (const name of ['esbuild', 'ajv', 'light-my-request', 'node-fetch']) {
      expect(names).not.toContain(name);
    }
  });
});
