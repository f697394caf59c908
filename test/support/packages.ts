import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { mkdir, open, readdir, rename, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { run } from './child.ts';

export type Package =
  { source: 'debian'; name: string } | { source: 'conda-forge'; name: string; version: string };

const TOOLS = fileURLToPath(new URL('../../.tools', import.meta.url));
const FETCH_TIMEOUT_MS = 10 * 60_000;

/** The command that gets a package by hand. */
export function installCommand(pkg: Package): string {
  return pkg.source === 'debian'
    ? `apt-get install ${pkg.name}`
    : `micromamba install -c conda-forge ${pkg.name}=${pkg.version}`;
}

/**
 * Gives the folder under `.tools/` that holds a package's files, and fetches them first if need be.
 * It needs no root and installs nothing.
 */
export function fetchPackage(pkg: Package): Promise<string> {
  const name = pkg.source === 'debian' ? pkg.name : `${pkg.name}-${pkg.version}`;
  return toolFolder(name, (work, files, signal) => {
    process.stderr.write(`Fetching ${pkg.name} from ${pkg.source} into .tools/\n`);
    return pkg.source === 'debian'
      ? unpackDebian(pkg.name, work, files, signal)
      : unpackConda(`${pkg.name}=${pkg.version}`, work, files, signal);
  });
}

/**
 * Gives the folder `.tools/NAME`, which appears whole or not at all. If it is missing, `make`
 * creates it as `files`, inside the scratch folder `work`.
 */
export async function toolFolder(
  name: string,
  make: (work: string, files: string, signal: AbortSignal) => Promise<void>,
): Promise<string> {
  const target = join(TOOLS, name);
  if (existsSync(target)) return target;

  const signal = AbortSignal.timeout(FETCH_TIMEOUT_MS);
  await mkdir(TOOLS, { recursive: true });
  await withLock(`${target}.lock`, signal, async () => {
    if (existsSync(target)) return;
    const work = `${target}.partial`;
    const files = join(work, 'files');
    await rm(work, { recursive: true, force: true });
    await mkdir(work);
    try {
      await make(work, files, signal);
      await rename(files, target);
    } finally {
      await rm(work, { recursive: true, force: true });
    }
  });
  return target;
}

async function unpackDebian(name: string, cwd: string, files: string, signal: AbortSignal) {
  const apt = (...args: string[]) => run(['apt-get', '-qq', ...args], { cwd, signal });
  try {
    await apt('download', name);
  } catch {
    // The machine's package lists are missing or stale, and only root may refresh those.
    await mkdir(join(cwd, 'lists/partial'), { recursive: true });
    const ownLists = ['-o', `Dir::State::Lists=${cwd}/lists`, '-o', `Dir::Cache=${cwd}`];
    await apt(...ownLists, 'update');
    await apt(...ownLists, 'download', name);
  }
  const archive = (await readdir(cwd)).find((file) => file.endsWith('.deb'));
  if (!archive) throw new Error(`apt-get downloaded no archive of ${name}`);
  await run(['dpkg-deb', '--extract', archive, files], { cwd, signal });
}

async function unpackConda(spec: string, cwd: string, files: string, signal: AbortSignal) {
  const env = {
    ...process.env,
    MAMBA_ROOT_PREFIX: join(cwd, 'mamba'),
    CONDA_PKGS_DIRS: join(cwd, 'pkgs'),
    XDG_CACHE_HOME: join(cwd, 'cache'),
    MAMBA_REGISTER_ENVS: 'false',
  };
  const channel = ['--override-channels', '--channel', 'conda-forge'];
  await run(['micromamba', 'create', '--quiet', '--yes', '--prefix', files, ...channel, spec], {
    cwd,
    env,
    signal,
  });
}

/** The lock belongs to the open file, which `flock` shares, so a killed holder gives it up. */
async function withLock(path: string, signal: AbortSignal, action: () => Promise<void>) {
  const file = await open(path, 'w');
  try {
    const flock = spawn('flock', ['0'], { stdio: [file.fd, 'ignore', 'inherit'], signal });
    const [code] = await once(flock, 'exit');
    if (code !== 0) throw new Error(`could not lock ${path}`);
    await action();
  } finally {
    await file.close();
  }
}
