import {
  chmod,
  lstat,
  mkdir,
  mkdtemp,
  readdir,
  readFile,
  readlink,
  rm,
  writeFile,
} from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Child, DIE_WITH_PARENT, run, type Command, type Wrapper } from './child.ts';
import { programPath } from './programs.ts';

/** A config as text or bytes, passed on untouched, or as an object. */
export type UserData = string | Uint8Array | object;

export interface NodeOptions {
  /** Stops the client, which otherwise retries without end. */
  signal?: AbortSignal;
  /** Where the client runs, if not on this machine's network. */
  wrapper?: Wrapper;
}

export type RootEntry = { mode: number; uid: number; gid: number } & (
  { kind: 'file'; contents: Buffer } | { kind: 'link'; target: string } | { kind: 'directory' }
);

export interface FetchResult {
  /** The exit code: 0 for success, 1 where a node enters emergency mode, null if stopped. */
  code: number | null;
  log: string;
  /** The client's own merge of all it fetched, in its newest spec. Absent if the fetch failed. */
  config?: Record<string, unknown>;
}

export interface BootResult extends FetchResult {
  /** The node's root file system, by absolute path. The copy on disk is gone. */
  root: Map<string, RootEntry>;
  /** The text of a file in `root`. Throws, with the client's log, if there is none. */
  read(path: string): string;
}

export interface BootingNode {
  /** What the client has printed so far. */
  readonly log: string;
  readonly running: boolean;
  readonly done: Promise<BootResult>;
  stop(): Promise<BootResult>;
}

/**
 * Provisions a scratch root with the real Ignition client, and leaves nothing behind.
 * Users, groups and file owners other than root work only when the tests run as root.
 */
export function bootNode(userData: UserData, options: NodeOptions = {}): Promise<BootResult> {
  return startNode(userData, options).done;
}

/** Like `bootNode`, for a node that is expected to wait. The caller must await it or stop it. */
export function startNode(userData: UserData, options: NodeOptions = {}): BootingNode {
  return startStages(['fetch', 'files'], userData, options);
}

/** Runs the fetch stage alone, to learn what the real client makes of a config and its children. */
export async function fetchConfig(
  userData: UserData,
  options: NodeOptions = {},
): Promise<FetchResult> {
  const { code, log, config } = await startStages(['fetch'], userData, options).done;
  return { code, log, config };
}

function startStages(
  stages: string[],
  userData: UserData,
  { signal, wrapper }: NodeOptions,
): BootingNode {
  const stopper = new AbortController();
  const stopped = signal ? AbortSignal.any([signal, stopper.signal]) : stopper.signal;
  const children: Child[] = [];
  const log = () => children.map((child) => child.output).join('');
  let running = true;

  const done = inScratch(userData, async (scratch): Promise<BootResult> => {
    let code: number | null = 0;
    for (const stage of stages) {
      const child = await startStage(stage, scratch, { signal: stopped, wrapper });
      children.push(child);
      code = await child.exited;
      if (code === null || code === 1) break;
      if (code !== 0) throw new Error(`the Ignition client did not run:\n${child.output}`);
    }
    const cache = await readFile(join(scratch, 'cache.json'), 'utf8').catch(() => undefined);
    const root = new Map<string, RootEntry>();
    await readTree(join(scratch, 'root'), '/', root);
    return {
      code,
      log: log(),
      config: cache === undefined ? undefined : JSON.parse(cache),
      root,
      read(path) {
        const entry = root.get(path);
        if (entry?.kind !== 'file') throw new Error(`the node has no file ${path}:\n${log()}`);
        return entry.contents.toString();
      },
    };
  }).finally(() => (running = false));

  return {
    get log() {
      return log();
    },
    get running() {
      return running;
    },
    done,
    stop() {
      stopper.abort();
      return done;
    },
  };
}

async function inScratch<T>(userData: UserData, action: (scratch: string) => Promise<T>) {
  const scratch = await mkdtemp(join(tmpdir(), 'pilotlight-node-'));
  try {
    const raw = typeof userData === 'string' || userData instanceof Uint8Array;
    await writeFile(join(scratch, 'user-data.ign'), raw ? userData : JSON.stringify(userData));
    // The files stage ends by relabelling for SELinux, and fails without these two.
    await mkdir(join(scratch, 'root/etc/selinux'), { recursive: true });
    await writeFile(join(scratch, 'root/etc/selinux/config'), 'SELINUXTYPE=targeted\n');
    await writeFile(join(scratch, 'setfiles'), '#!/bin/sh\ncat >/dev/null\n', { mode: 0o755 });
    return await action(scratch);
  } finally {
    await rm(scratch, { recursive: true, force: true });
  }
}

async function startStage(stage: string, scratch: string, options: NodeOptions): Promise<Child> {
  const client: Command = [
    await programPath('ignition'),
    '--platform=file',
    `--stage=${stage}`,
    `--root=${scratch}/root`,
    `--config-cache=${scratch}/cache.json`,
    `--state-file=${scratch}/state`,
    `--neednet=${scratch}/neednet`,
    '--log-to-stdout',
  ];
  const unshare = await (isolation ??= chooseIsolation());
  return new Child(unshare ? [...unshare, ...DIE_WITH_PARENT, ...client] : client, {
    cwd: scratch,
    // The client inherits no environment variables, in particular no proxy.
    env: {
      PATH: `${scratch}:/usr/sbin:/usr/bin:/sbin:/bin`,
      IGNITION_CONFIG_FILE: join(scratch, 'user-data.ign'),
      IGNITION_SYSTEM_CONFIG_DIR: join(scratch, 'none'),
    },
    ...options,
  });
}

let isolation: Promise<Command | undefined> | undefined;

/** The namespaces, if any, that the client needs in order to behave here as it does on a node. */
async function chooseIsolation(): Promise<Command | undefined> {
  const isRoot = process.getuid?.() === 0;
  // The client gives units to root, which an ordinary user may do only in a user namespace.
  const unshare: Command = isRoot ? ['unshare'] : ['unshare', '--map-root-user'];

  // A config named on the host's kernel command line would outrank the user data.
  if ((await readFile('/proc/cmdline', 'utf8')).includes('ignition.config.')) {
    const mask = 'mount --bind /dev/null /proc/cmdline && exec "$@"';
    const masked: Command = [...unshare, '--mount', 'sh', '-c', mask, 'sh'];
    await run([...masked, 'true']);
    return masked;
  }
  if (isRoot) return undefined;
  return (await new Child([...unshare, 'true']).exited) === 0 ? unshare : undefined;
}

async function readTree(base: string, folder: string, entries: Map<string, RootEntry>) {
  for (const name of await readdir(join(base, folder))) {
    const path = join(folder, name);
    const onDisk = join(base, path);
    const stats = await lstat(onDisk);
    const common = { mode: stats.mode & 0o7777, uid: stats.uid, gid: stats.gid };
    if (stats.isSymbolicLink()) {
      entries.set(path, { ...common, kind: 'link', target: await readlink(onDisk) });
    } else if (stats.isDirectory()) {
      entries.set(path, { ...common, kind: 'directory' });
      // A config may set modes that keep an ordinary user from reading or removing the tree.
      await chmod(onDisk, 0o700);
      await readTree(base, path, entries);
    } else {
      if (!(stats.mode & 0o400)) await chmod(onDisk, 0o400);
      entries.set(path, { ...common, kind: 'file', contents: await readFile(onDisk) });
    }
  }
}
