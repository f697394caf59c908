import { accessSync, constants, statSync } from 'node:fs';
import { delimiter, join, resolve } from 'node:path';
import { fetchPackage, installCommand, type Package } from './packages.ts';

interface Program {
  from: Package;
  /** Where its package puts it: under `/` when installed, under `.tools/` when fetched. */
  folder: string;
  /** It works only together with other packages, so it is never fetched. */
  mustBeInstalled?: true;
}

const KUBERNETES = '1.34';

const debian = (name: string, folder = 'usr/bin'): Program => ({
  from: { source: 'debian', name },
  folder,
});
const installed = (name: string, folder?: string): Program => ({
  ...debian(name, folder),
  mustBeInstalled: true,
});
const condaForge = (name: string, version: string): Program => ({
  from: { source: 'conda-forge', name, version },
  folder: 'bin',
});

/** Every outside program that a suite may ask for. */
const PROGRAMS = {
  ignition: debian('ignition', 'usr/lib/dracut/modules.d/30ignition'),
  'ignition-validate': debian('ignition'),
  etcd: debian('etcd-server'),
  openssl: debian('openssl'),
  // Debian's curl would be unpacked without its libraries.
  curl: condaForge('curl', '8'),
  'kube-apiserver': condaForge('kubernetes-server', KUBERNETES),
  'kube-controller-manager': condaForge('kubernetes-server', KUBERNETES),
  'kube-scheduler': condaForge('kubernetes-server', KUBERNETES),
  kubelet: condaForge('kubernetes-server', KUBERNETES),
  'kube-proxy': condaForge('kubernetes-server', KUBERNETES),
  kubectl: condaForge('kubernetes-client', KUBERNETES),
  helm: condaForge('kubernetes-helm', '4'),
  busybox: debian('busybox-static', 'bin'),
  nginx: debian('nginx', 'usr/sbin'),
  promtool: debian('prometheus'),
  // `.ci/install-packages` installs these.
  buildah: installed('buildah'),
  chromium: installed('chromium'),
  containerd: installed('containerd'),
  ctr: installed('containerd'),
  runc: installed('runc', 'usr/sbin'),
  'systemd-analyze': installed('systemd'),
  ip: installed('iproute2'),
  iptables: installed('iptables', 'usr/sbin'),
  'host-local': installed('containernetworking-plugins', 'usr/lib/cni'),
  'docker-registry': installed('docker-registry'),
  // Only `npm run test:vm` needs this, and CI does not install it.
  'qemu-system-x86_64': installed('qemu-system-x86'),
} satisfies Record<string, Program>;

export type ProgramName = keyof typeof PROGRAMS;

/**
 * The paths of the programs that a suite needs, for the top of its file:
 *
 *     const ignition = await findPrograms('ignition');
 *     describe.skipIf(!ignition)(…);
 *
 * If one cannot be had, it prints how to get it and gives undefined. With `CI=true` it throws.
 */
export function findPrograms<Name extends ProgramName>(
  ...names: Name[]
): Promise<Record<Name, string> | undefined> {
  return orSkip(() => programPaths(...names));
}

/** Gives what a suite needs, or else prints why it is skipped. With `CI=true` it throws instead. */
export async function orSkip<T>(prepare: () => Promise<T>): Promise<T | undefined> {
  try {
    return await prepare();
  } catch (error) {
    if (process.env.CI === 'true') throw error;
    // Not `console`: vitest may drop what a wholly skipped file logs.
    process.stderr.write(`Skipping tests: ${(error as Error).message}\n`);
    return undefined;
  }
}

/** `programPath` for several. */
export async function programPaths<Name extends ProgramName>(
  ...names: Name[]
): Promise<Record<Name, string>> {
  const paths = {} as Record<Name, string>;
  for (const name of names) paths[name] = await programPath(name);
  return paths;
}

const located = new Map<ProgramName, Promise<string>>();

/** The path of a program: the machine's own, or else a fetched one. Throws if it cannot be had. */
export function programPath(name: ProgramName): Promise<string> {
  const path = located.get(name) ?? locate(name);
  located.set(name, path);
  return path;
}

async function locate(name: ProgramName): Promise<string> {
  const { from, folder, mustBeInstalled } = PROGRAMS[name];
  const own = [...(process.env.PATH?.split(delimiter) ?? []), join('/', folder)]
    .map((directory) => resolve(directory, name))
    .find(isProgram);
  if (own) return own;
  if (mustBeInstalled)
    throw new Error(`${name} is not installed. Get it with: ${installCommand(from)}`);

  try {
    const fetched = join(await fetchPackage(from), folder, name);
    if (!isProgram(fetched)) throw new Error(`${from.name} has no ${folder}/${name}`);
    return fetched;
  } catch (cause) {
    throw new Error(
      `${name} is not on PATH and could not be fetched (${(cause as Error).message}). ` +
        `Get it with: ${installCommand(from)}`,
      { cause },
    );
  }
}

function isProgram(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}
