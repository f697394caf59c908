import { copyFile, mkdir, mkdtemp, realpath, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { run } from './child.ts';
import { buildImage, writeArchive } from './node/image.ts';
import { programPath } from './programs.ts';

const ROOT = fileURLToPath(new URL('../..', import.meta.url));
const BASE = 'localhost/node:local';
const NPM_HOME = '/usr/local/lib/node_modules/npm';

/** The chart's `image` values for what `buildProductImage` makes. */
export const PRODUCT_IMAGE = { repository: 'localhost/pilotlight', tag: 'test' };

/**
 * Builds the Dockerfile from the work tree with buildah, and writes the image to `archive`.
 * It pulls no image: the base is made of this machine's Node.js and npm.
 */
export async function buildProductImage(archive: string): Promise<void> {
  const dir = await mkdtemp(join(tmpdir(), 'pilotlight-image-'));
  try {
    const buildah = await buildahIn(dir);
    await writeArchive(join(dir, 'base.tar'), BASE, await baseImage(dir));
    await buildah('pull', '--quiet', `oci-archive:${dir}/base.tar`);

    const name = `${PRODUCT_IMAGE.repository}:${PRODUCT_IMAGE.tag}`;
    const cache = await npmSetting('cache');
    await mkdir(cache, { recursive: true });
    const build = () =>
      buildah(
        ...['build', '--isolation=chroot', '--pull-never', `--build-arg=BASE=${BASE}`],
        ...[`--volume=${cache}:/npm-cache`, `--tag=${name}`, ROOT],
      );
    await build().catch(async (error: Error) => {
      if (!String(error.cause).includes('ENOTCACHED')) throw error;
      await fillNpmCache(dir);
      await build();
    });
    await buildah('push', '--quiet', name, `docker-archive:${archive}:${name}`);
  } finally {
    await rm(dir, { recursive: true, force: true });
  }
}

/** A buildah whose files are all in `dir`, and whose mounts end with each command. */
async function buildahIn(dir: string) {
  const buildah = await programPath('buildah');
  const settings = join(dir, 'containers.conf');
  await writeFile(settings, `[network]\nnetwork_config_dir = "${dir}/networks"\n`);
  const storage = [`--root=${dir}/storage`, `--runroot=${dir}/run`, '--storage-driver=overlay'];
  const env = { PATH: process.env.PATH, HOME: dir, TMPDIR: dir, CONTAINERS_CONF: settings };
  return (...args: string[]) => run(['unshare', '--mount', buildah, ...storage, ...args], { env });
}

/** The base image's npm works offline, from the cache that the checkout's `npm ci` filled. */
async function baseImage(dir: string) {
  const npm = await realpath((await run(['sh', '-c', 'command -v npm'])).trim());
  const npmrc = ['offline=true', 'cache=/npm-cache', `registry=${await npmSetting('registry')}`];
  return buildImage(dir, {
    programs: [process.execPath],
    copies: { [NPM_HOME]: dirname(dirname(npm)) },
    files: {
      '/usr/local/bin/npm': `#!/bin/sh\nexec node ${NPM_HOME}/bin/npm-cli.js "$@"\n`,
      '/usr/local/etc/npmrc': npmrc.join('\n'),
    },
  });
}

async function fillNpmCache(dir: string) {
  const cwd = await mkdtemp(join(dir, 'packages-'));
  for (const file of ['package.json', 'package-lock.json']) {
    await copyFile(join(ROOT, file), join(cwd, file));
  }
  await run(['npm', 'ci', '--include=dev', '--ignore-scripts', '--no-audit'], { cwd });
}

async function npmSetting(name: string): Promise<string> {
  return (await run(['npm', 'config', 'get', name, '--loglevel=error'], { cwd: ROOT })).trim();
}
