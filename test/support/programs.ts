import { accessSync, constants, statSync } from 'node:fs';
import { delimiter, join, resolve } from 'node:path';
import { fetchPackage, installCommand, type Package } from './packages.ts';

interface Program {
  from: Package;
  /** Where its package puts it: under `/` when installed, under `.tools/` when fetched. */
  folder: string;
}

const KUBERNETES = '1.34';

const debian = (name: string, folder = 'usr/bin'): Program => ({
  from: { source: 'debian', name },
  folder,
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
  // Debian's would be unpacked without its libraries.
  curl: condaForge('curl', '8'),
  'kube-apiserver': condaForge('kubernetes-server', KUBERNETES),
  'kube-controller-manager': condaForge('kubernetes-server', KUBERNETES),
  'kube-scheduler': condaForge('kubernetes-server', KUBERNETES),
  kubelet: condaForge('kubernetes-server', KUBERNETES),
  'kube-proxy': condaForge('kubernetes-server', KUBERNETES),
  kubectl: condaForge('kubernetes-client', KUBERNETES),
  helm: condaForge('kubernetes-helm', '4'),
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
export async function findPrograms<Name extends ProgramName>(
  ...names: Name[]
): Promise<Record<Name, string> | undefined> {
  const paths = {} as Record<Name, string>;
  try {
    for (const name of names) paths[name] = await programPath(name);
    return paths;
  } catch (error) {
    if (process.env.CI === 'true') throw error;
    // Not `console`: vitest may drop what a wholly skipped file logs.
    process.stderr.write(`Skipping tests: ${(error as Error).message}\n`);
    return undefined;
  }
}

const located = new Map<ProgramName, Promise<string>>();

/** The path of a program: the machine's own, or else a fetched one. Throws if it cannot be had. */
export function programPath(name: ProgramName): Promise<string> {
  const path = located.get(name) ?? locate(name);
  located.set(name, path);
  return path;
}

async function locate(name: ProgramName): Promise<string> {
  const { from, folder } = PROGRAMS[name];
  const installed = [...(process.env.PATH?.split(delimiter) ?? []), join('/', folder)]
    .map((directory) => resolve(directory, name))
    .find(isProgram);
  if (installed) return installed;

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
