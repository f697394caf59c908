import { mkdir, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { run } from '../support/child.ts';
import { toolFolder } from '../support/packages.ts';

/** The commit of version 0.1.0. */
const COMMIT = '1e103d8757f75c4a12fbce53738af105c4f2b3f3';

export const ROOT = fileURLToPath(new URL('../..', import.meta.url));

/** One version of the product. */
export interface Build {
  /** The folder that holds its `charts` and `examples`. */
  root: string;
  /** The environment with which the test helpers run its command. */
  env: { TESTED_COMMAND?: string };
}

export const CURRENT: Build = { root: ROOT, env: {} };

/** Gives the release, which the first call builds from git history into `.tools/`. */
export async function buildRelease(): Promise<Build> {
  const root = await toolFolder(`pilotlight-${COMMIT.slice(0, 7)}`, async (work, files, signal) => {
    const archive = join(work, 'source.tar');
    await exportRelease(ROOT, archive);
    process.stderr.write('Building Pilotlight 0.1.0 into .tools/\n');
    await mkdir(files);
    const options = { cwd: files, signal, env: { ...process.env, PILOTLIGHT_BUILD_DIR: 'dist' } };
    await run(['tar', '--extract', '--file', archive], options);
    // Only the libraries that it bundles are installed. It finds esbuild in the folders above.
    const cheaply = ['--omit=dev', '--ignore-scripts', '--prefer-offline', '--no-audit'];
    await run(['npm', 'ci', ...cheaply], options);
    await run([process.execPath, 'build.js'], options);
    await rm(join(files, 'node_modules'), { recursive: true });
  });
  return { root, env: { TESTED_COMMAND: join(root, 'dist/main.js') } };
}

/** Writes the release's source, from the history of `repository`, to a tar file. */
export async function exportRelease(repository: string, archive: string): Promise<void> {
  await run(['git', 'archive', '--output', archive, COMMIT], { cwd: repository }).catch((cause) => {
    throw new Error(
      `The upgrade tests build version 0.1.0 from commit ${COMMIT}, which git cannot read here ` +
        `(${cause.message}). In a shallow clone, run: git fetch --unshallow`,
      { cause },
    );
  });
}
