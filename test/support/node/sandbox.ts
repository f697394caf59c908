import { spawn } from 'node:child_process';
import { mkdtemp, statfs } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { SERVICE_RANGE } from '../api-server.ts';
import type { Wrapper } from '../child.ts';
import { programPath } from '../programs.ts';

export const NODE_ADDRESS = '10.88.0.1';
export const POD_RANGE = '10.88.0.0/24';
export const SYSTEM_PATH = '/usr/sbin:/usr/bin:/sbin:/bin';

const TMPFS_MAGIC = 0x01021994;
const OVERLAYFS_MAGIC = 0x794c7630;

/** Namespaces and cgroups for a kubelet, with no route out. They cannot outlive this process. */
export interface Sandbox {
  /** A folder that has the same path inside, and is removed with the sandbox. */
  readonly dir: string;
  /** Runs a command on the sandbox's network. Its files, pid and signals stay this machine's. */
  readonly command: Wrapper;
  /** Runs a command in all of the sandbox's namespaces. No signal reaches it there. */
  readonly confined: Wrapper;
  /** Kills whatever was run inside, and resolves once nothing is left. */
  stop(): Promise<void>;
}

export async function startSandbox(): Promise<Sandbox> {
  await checkMachine();
  const env = { PATH: `${dirname(await programPath('ip'))}:${SYSTEM_PATH}` };
  const dir = await mkdtemp(join(tmpdir(), 'pilotlight-sandbox-'));

  // Not a `Child`: it must outlive this process, and its process group, to clean up after them.
  const args = [script('supervise.sh'), dir, `${NODE_ADDRESS}/24`, SERVICE_RANGE];
  const supervisor = spawn('bash', args, { env, detached: true });
  let errors = '';
  supervisor.stderr.setEncoding('utf8').on('data', (text: string) => (errors += text));
  const failure = (what: string) => new Error(`${what}: ${errors.trim().split('\n').at(-1)}`);
  const exited = new Promise((resolve) => supervisor.on('close', resolve));
  await new Promise((resolve, reject) => {
    supervisor.stdout.on('data', resolve);
    supervisor.on('error', reject);
    void exited.then(() => reject(failure('the test node cannot have its namespaces')));
  });

  const enter =
    (scope: 'network' | 'all'): Wrapper =>
    (command) => ['bash', script('enter.sh'), dir, scope, ...command];
  return {
    dir,
    command: enter('network'),
    confined: enter('all'),
    async stop() {
      supervisor.stdin.destroy();
      if ((await exited) !== 0) throw failure('the test node did not stop cleanly');
    },
  };
}

async function checkMachine() {
  if (process.getuid?.() !== 0) throw new Error('the test node needs root');
  if ((await statfs('/sys/fs/cgroup')).type !== TMPFS_MAGIC) {
    throw new Error('the test node needs cgroup v1 or the hybrid layout');
  }
  if ((await statfs(tmpdir())).type === OVERLAYFS_MAGIC) {
    throw new Error('the test node needs a TMPDIR that is not on overlayfs');
  }
}

function script(name: string): string {
  return fileURLToPath(new URL(name, import.meta.url));
}
