import type { Stats } from 'node:fs';
import { realpath, stat } from 'node:fs/promises';
import { dirname, relative, resolve, sep } from 'node:path';
import { STATE_ENTRY } from './state-directory.ts';

/** Where pools may read, as the server's settings say. Whoever writes a pool cannot change it. */
export interface ReadLimits {
  /** Pools may read below this folder's parent. */
  poolsDir: string;
  includeRoots?: string[] | undefined;
  stateDir?: string | undefined;
  /** The server's key and token files. */
  secretFiles?: string[] | undefined;
}

const OUTSIDE = 'is outside the folders that a pool may read; --include-root adds one';
const PRIVATE = "is part of the server's state or keys, which no pool may read";
const IN_GIT = 'is part of .git, which no pool may read';

interface PrivatePaths {
  isState: (real: string) => boolean;
  secrets: Stats[];
}

/**
 * Applies `ReadLimits` to real paths, which hold no symlink. A guard serves for one read of one
 * pool, because a deployment may point any of the settings' paths elsewhere.
 */
export class PathGuard {
  readonly #limits: ReadLimits;
  readonly #poolDir: string;
  #roots: Promise<string[]> | undefined;
  #private: Promise<PrivatePaths> | undefined;

  /** `poolDir` is a real path. */
  constructor(limits: ReadLimits, poolDir: string) {
    this.#limits = limits;
    this.#poolDir = poolDir;
  }

  /** Says why a path that a pool names is out of its reach, if it is. */
  async whyOutside(real: string): Promise<string | undefined> {
    const roots = (await (this.#roots ??= this.#findRoots())).filter((one) => isWithin(real, one));
    if (roots.length === 0) return OUTSIDE;
    // A checkout's `.git/config` can hold the credentials that it was cloned with.
    const inGit = roots.every((root) => real.slice(root.length).split(sep).includes('.git'));
    return inGit ? IN_GIT : undefined;
  }

  /** Says why no pool may read a path, however it is reached. Hard links to a secret count too. */
  async whyPrivate(real: string, stats: Stats): Promise<string | undefined> {
    const { isState, secrets } = await (this.#private ??= this.#findPrivate());
    const isPrivate = isState(real) || secrets.some((secret) => isSameFile(secret, stats));
    return isPrivate ? PRIVATE : undefined;
  }

  async #findRoots(): Promise<string[]> {
    const { poolsDir, includeRoots = [] } = this.#limits;
    const [parent] = await realPaths([dirname(resolve(poolsDir))]);
    // If `--pools` is a symlink, its target has a parent too. A commit can make that link, so it
    // must not open the folders above the checkout.
    const ofTarget = (await realPaths([`${poolsDir}${sep}..`])).filter(
      (folder) => parent && !isWithin(parent, folder),
    );
    const parents = parent && parent !== sep ? [parent, ...ofTarget] : ofTarget;
    return [this.#poolDir, ...parents, ...(await realPaths(includeRoots))];
  }

  async #findPrivate(): Promise<PrivatePaths> {
    const { poolsDir, stateDir, secretFiles = [] } = this.#limits;
    const found = await Promise.all(secretFiles.map((path) => stat(path).catch(() => [])));
    const secrets = found.flat();
    const [state] = await realPaths(stateDir ? [stateDir] : []);
    if (!state) return { isState: () => false, secrets };
    // A state directory that holds `--pools` is shared with the user's files, which stay open.
    const isShared = (await realPaths([poolsDir])).some((pools) => isWithin(pools, state));
    const isEntry = (real: string) => STATE_ENTRY.test(relative(state, real).split(sep)[0] ?? '');
    return { isState: (real) => isWithin(real, state) && (!isShared || isEntry(real)), secrets };
  }
}

export function isSameFile(a: Stats, b: Stats): boolean {
  return a.dev === b.dev && a.ino === b.ino;
}

function isWithin(path: string, folder: string): boolean {
  return path === folder || path.startsWith(folder.endsWith(sep) ? folder : folder + sep);
}

/** Leaves out the paths that do not exist. */
async function realPaths(paths: string[]): Promise<string[]> {
  return (await Promise.all(paths.map((path) => realpath(path).catch(() => [])))).flat();
}
